"""Learners that bring their own releases, one to a file.

The catalogue imports every module here, in the coordinator and in `trellis check` too. So a module
imports PyTorch only inside the functions that need it.
"""
