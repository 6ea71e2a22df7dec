// The runtime cannot say whether a thread has a context without making one. The driver can.
#include <dlfcn.h>

#include "cuda/devices.hpp"

namespace wlpeaks::cuda {

void* driver_function(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return driver ? dlsym(driver, name) : nullptr;
}

}  // namespace wlpeaks::cuda
