"""Runs sm_90 machine code on the CPU, to count the instructions that its warps issue.

It knows only the instructions of the float32 kernels, and nothing of time. Its results are checked
against the CPU back end's, so a wrong reading of an instruction shows.
"""
