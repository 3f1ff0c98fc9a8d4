#ifndef ULLAGE_INTEGRATIONS_PYTORCH_GPU_HOOK_H
#define ULLAGE_INTEGRATIONS_PYTORCH_GPU_HOOK_H

/* Call it as Python loads `torch._C`. It starts managing PyTorch's GPUs, if it was built for any,
 * before that import ends. Requires the interpreter's lock. */
void await_pytorchs_gpus(void);

#endif
