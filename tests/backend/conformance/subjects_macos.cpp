#include "backend/conformance/fixture.hpp"

namespace ullage::testing {

INSTANTIATE_TEST_SUITE_P(On, Conformance,
                         ::testing::Values(Subject{"host", "host", true},
                                           Subject{"metal", "metal:0", false}),
                         ::testing::PrintToStringParamName());

std::unique_ptr<Writer> writer_for(Device /*device*/) {
  return std::make_unique<Writer>();
}

}  // namespace ullage::testing
