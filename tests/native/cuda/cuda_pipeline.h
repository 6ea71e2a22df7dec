// Asynchronous copies to shared memory, which arrive only when their thread waits for them.
#pragma once

#include <cstddef>

void __pipeline_memcpy_async(void* to, const void* from, size_t bytes);
inline void __pipeline_commit() {}
void __pipeline_wait_prior(size_t);
