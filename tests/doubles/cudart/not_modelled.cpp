// The functions that PyTorch is linked against and the double does not model. Each throws, which
// PyTorch turns into a RuntimeError. They are weak, so a model in another file takes precedence.

#include "doubles/cuda/operators.hpp"

#define NOT_MODELLED(name)                                   \
  extern "C" [[gnu::weak]] void name() {                     \
    ullage::testing::cuda_double::throw_not_modelled(#name); \
  }

NOT_MODELLED(__cudaInitModule)
NOT_MODELLED(cudaDeviceGetGraphMemAttribute)
NOT_MODELLED(cudaDeviceSetGraphMemAttribute)
NOT_MODELLED(cudaGetSymbolAddress)
NOT_MODELLED(cudaGraphAddEmptyNode)
NOT_MODELLED(cudaGraphAddNode)
NOT_MODELLED(cudaGraphConditionalHandleCreate)
NOT_MODELLED(cudaGraphDebugDotPrint)
NOT_MODELLED(cudaGraphNodeGetDependencies)
NOT_MODELLED(cudaGraphNodeGetType)
NOT_MODELLED(cudaGraphRetainUserObject)
NOT_MODELLED(cudaHostRegister)
NOT_MODELLED(cudaHostUnregister)
NOT_MODELLED(cudaKernelSetAttributeForDevice)
NOT_MODELLED(cudaLibraryGetGlobal)
NOT_MODELLED(cudaLibraryGetKernel)
NOT_MODELLED(cudaLibraryGetKernelCount)
NOT_MODELLED(cudaLibraryGetManaged)
NOT_MODELLED(cudaLibraryGetUnifiedFunction)
NOT_MODELLED(cudaLibraryLoadData)
NOT_MODELLED(cudaLibraryLoadFromFile)
NOT_MODELLED(cudaLibraryUnload)
NOT_MODELLED(cudaMallocManaged)
NOT_MODELLED(cudaMemPoolSetAccess)
NOT_MODELLED(cudaMemcpy2DAsync)
NOT_MODELLED(cudaMemcpyToSymbol)
NOT_MODELLED(cudaProfilerStart)
NOT_MODELLED(cudaProfilerStop)
NOT_MODELLED(cudaStreamAddCallback)
NOT_MODELLED(cudaStreamBeginCaptureToGraph)
NOT_MODELLED(cudaStreamUpdateCaptureDependencies)
NOT_MODELLED(cudaUserObjectCreate)
NOT_MODELLED(cudaUserObjectRelease)
