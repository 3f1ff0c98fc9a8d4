/* cc budget.c $(pkg-config --cflags --libs ullage) */

#include <stdio.h>
#include <string.h>

#include <ullage/ullage.h>

int main(void) {
  const ullage_pool_options options = {.struct_size = sizeof options, .budget_bytes = 64 << 20};
  ullage_pool* pool = NULL;
  ullage_block block;
  if (ullage_pool_create(&options, &pool) != ULLAGE_OK ||
      ullage_allocate(pool, 40 << 20, NULL, 0, &block) != ULLAGE_OK) {
    (void)fprintf(stderr, "%s\n", ullage_last_error());
    return 1;
  }
  memset(block.data, 0, block.size);

  ullage_block too_much;
  if (ullage_allocate(pool, 40 << 20, NULL, 0, &too_much) == ULLAGE_ERROR_OUT_OF_MEMORY) {
    (void)puts(ullage_last_error());
  }

  const ullage_status status = ullage_free(pool, &block, NULL);
  ullage_pool_close(pool);
  return status == ULLAGE_OK ? 0 : 1;
}
