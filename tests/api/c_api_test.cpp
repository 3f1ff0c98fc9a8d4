#include <thread>

#include <gmock/gmock.h>

#include <ullage/ullage.h>
#include <ullage/ullage.hpp>

namespace {

using ::testing::HasSubstr;

constexpr std::uint64_t kBudget = 8 << 20;

class CApi : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(ullage_pool_create(&options, &pool), ULLAGE_OK); }
  void TearDown() override { ullage_pool_close(pool); }

  static ullage_statistics statistics_of(ullage_pool* handle) {
    ullage_statistics figures{};
    figures.struct_size = sizeof figures;
    EXPECT_EQ(ullage_pool_statistics(handle, &figures), ULLAGE_OK);
    return figures;
  }

  ullage_pool_options options{sizeof(ullage_pool_options), nullptr, kBudget, 0, 0, 0, nullptr};
  ullage_pool* pool = nullptr;
  ullage_block block{};
};

TEST_F(CApi, AllocatesFreesAndTrims) {
  ASSERT_EQ(ullage_allocate(pool, 100, nullptr, 0, &block), ULLAGE_OK);
  EXPECT_EQ(block.size, 100U);
  EXPECT_EQ(statistics_of(pool).live_bytes, 100U);
  EXPECT_EQ(statistics_of(pool).budget_bytes, kBudget);
  EXPECT_EQ(ullage_free(pool, &block, nullptr), ULLAGE_OK);

  std::uint64_t released = 0;
  EXPECT_EQ(ullage_pool_trim(pool, &released), ULLAGE_OK);
  EXPECT_EQ(released, statistics_of(pool).resident_peak_bytes);
  EXPECT_EQ(ullage_pool_check_invariants(pool), ULLAGE_OK);
}

TEST_F(CApi, ErrorsHaveACodeAndAMessageForTheirThreadAlone) {
  ASSERT_EQ(ullage_allocate(pool, 100, nullptr, 0, &block), ULLAGE_OK);
  ASSERT_EQ(ullage_free_address(pool, block.data, nullptr), ULLAGE_OK);
  EXPECT_EQ(ullage_free(pool, &block, nullptr), ULLAGE_ERROR_INVALID_FREE);
  EXPECT_EQ(ullage_free_address(pool, &block, nullptr), ULLAGE_ERROR_FOREIGN_BLOCK);
  EXPECT_EQ(ullage_allocate(pool, SIZE_MAX, nullptr, 0, &block), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(block.data, nullptr);

  EXPECT_EQ(ullage_allocate(pool, kBudget + 1, nullptr, 0, &block), ULLAGE_ERROR_OUT_OF_MEMORY);
  std::thread([] { EXPECT_STREQ(ullage_last_error(), ""); }).join();
  EXPECT_THAT(ullage_last_error(), HasSubstr("8388609 bytes"));
  EXPECT_EQ(ullage_last_driver_code(), 0);
}

TEST_F(CApi, ANullArgumentIsNamed) {
  EXPECT_EQ(ullage_allocate(nullptr, 1, nullptr, 0, &block), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_STREQ(ullage_last_error(), "pool is NULL");
  EXPECT_EQ(ullage_allocate(pool, 1, nullptr, 0, nullptr), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_STREQ(ullage_last_error(), "out_block is NULL");
  EXPECT_EQ(ullage_free(pool, nullptr, nullptr), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(ullage_pool_statistics(pool, nullptr), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(ullage_pool_create(nullptr, nullptr), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(statistics_of(pool).allocations, 0U);
}

TEST_F(CApi, AnOlderCallersShorterStructsWork) {
  options.struct_size = offsetof(ullage_pool_options, budget_bytes);
  ullage_pool* older = nullptr;
  ASSERT_EQ(ullage_pool_create(&options, &older), ULLAGE_OK);
  EXPECT_EQ(statistics_of(older).budget_bytes, 0U);
  ullage_pool_close(older);

  ullage_statistics figures{};
  figures.struct_size = offsetof(ullage_statistics, live_bytes);
  figures.live_bytes = 77;
  ASSERT_EQ(ullage_pool_statistics(pool, &figures), ULLAGE_OK);
  EXPECT_EQ(figures.budget_bytes, kBudget);
  EXPECT_EQ(figures.live_bytes, 77U);
}

TEST_F(CApi, ANewerCallersOptionsWorkUnlessTheyAskForSomethingNew) {
  struct {
    ullage_pool_options known;
    std::uint64_t future;
  } newer{options, 0};
  newer.known.struct_size = sizeof newer;
  ullage_pool* made = nullptr;
  ASSERT_EQ(ullage_pool_create(&newer.known, &made), ULLAGE_OK);
  ullage_pool_close(made);

  newer.future = 1;
  EXPECT_EQ(ullage_pool_create(&newer.known, &made), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(ullage_last_error(), HasSubstr("newer libullage"));
  options.flags = 1U << 20;
  EXPECT_EQ(ullage_pool_create(&options, &made), ULLAGE_ERROR_INVALID_ARGUMENT);
  options.struct_size = 0;
  EXPECT_EQ(ullage_pool_create(&options, &made), ULLAGE_ERROR_INVALID_ARGUMENT);
  EXPECT_THAT(ullage_last_error(), HasSubstr("sizeof(ullage_pool_options)"));
  EXPECT_EQ(made, nullptr);
}

TEST_F(CApi, ANewerCallerLearnsWhichStatisticsWereFilled) {
  struct {
    ullage_statistics known;
    std::uint64_t future;
  } newer{{}, 77};
  newer.known.struct_size = sizeof newer;
  ASSERT_EQ(ullage_pool_statistics(pool, &newer.known), ULLAGE_OK);
  EXPECT_EQ(newer.known.struct_size, sizeof(ullage_statistics));
  EXPECT_EQ(newer.future, 0U);
}

TEST_F(CApi, TheSharedPoolIsTheSameInCAndOutlivesItsHandles) {
  ullage_pool* shared = nullptr;
  ASSERT_EQ(ullage_pool_of_process(nullptr, &shared), ULLAGE_OK);
  ASSERT_EQ(ullage_allocate(shared, 100, nullptr, 0, &block), ULLAGE_OK);
  ullage_pool_close(shared);
  EXPECT_TRUE(ullage::Pool::of_process().value().deallocate(block.data).ok());
}

}  // namespace
