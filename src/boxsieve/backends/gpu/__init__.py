"""Runs plans on CUDA tensors in Triton kernels. Its modules import torch and Triton."""
