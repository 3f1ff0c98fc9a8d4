#pragma once

#include <stdint.h>

using kern_return_t = int;
using mach_port_t = unsigned;
using host_t = mach_port_t;
using mach_msg_type_number_t = unsigned;
using vm_size_t = uintptr_t;
using task_info_t = int*;
using host_info64_t = int*;

struct task_vm_info_data_t {
  uint64_t virtual_size;
  uint64_t external;
  uint64_t phys_footprint;
};

struct vm_statistics64_data_t {
  unsigned free_count;
  unsigned inactive_count;
};

#define KERN_SUCCESS 0
#define KERN_FAILURE 5
#define TASK_VM_INFO 22
#define TASK_VM_INFO_REV1_COUNT (sizeof(task_vm_info_data_t) / sizeof(int))
#define HOST_VM_INFO64 4
#define HOST_VM_INFO64_COUNT (sizeof(vm_statistics64_data_t) / sizeof(int))
#define mach_task_self() 0x203U

host_t mach_host_self();
kern_return_t mach_port_deallocate(mach_port_t task, mach_port_t port);
kern_return_t host_page_size(host_t host, vm_size_t* size);
kern_return_t host_statistics64(host_t host, int flavor, host_info64_t figures,
                                mach_msg_type_number_t* count);
kern_return_t task_info(mach_port_t task, unsigned flavor, task_info_t figures,
                        mach_msg_type_number_t* count);
