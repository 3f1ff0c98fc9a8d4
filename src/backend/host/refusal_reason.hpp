#pragma once

#include "core/bytes.hpp"
#include "ullage/error.hpp"

namespace ullage::detail {

// The kernel answers ENOMEM for every limit. These find out which one it was, and name it.

Error explain_refused_addresses(Bytes size, int error_number);
Error explain_refused_pages(Bytes size, int error_number);

}  // namespace ullage::detail
