#pragma once

// The whole C++ interface.

#include "ullage/memory_resource.hpp"
#include "ullage/pool.hpp"
