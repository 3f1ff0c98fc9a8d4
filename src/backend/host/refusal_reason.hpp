#pragma once

#include "core/bytes.hpp"
#include "ullage/error.hpp"

namespace ullage::detail {

/// Names the limit that refused a reservation, since the kernel answers ENOMEM for every one.
Error explain_refused_addresses(Bytes size, int error_number);

/// Names the limit that refused a commit.
Error explain_refused_pages(Bytes size, int error_number);

}  // namespace ullage::detail
