// Compiled to an object file that the tests load as they would a generated kernel.
#include <math.h>
#include <stdint.h>

int32_t samp_emu_thread_id(void);
int32_t samp_emu_shuffle(int32_t site, int32_t value, int32_t lane);
void samp_emu_access(void *address, int32_t bytes, int32_t alignment, int32_t space, int32_t kind);

/// Thread t writes 2^(31 - t) + 1/2, rounded to f16.
void powers(const uint64_t *parameters) {
  const int32_t thread = samp_emu_thread_id();
  const int32_t exponent = samp_emu_shuffle(0, thread, 31 - thread);
  const volatile _Float16 rounded = (_Float16)(exp2f((float)exponent) + 0.5F);
  float *result = (float *)parameters[0] + thread; // NOLINT(performance-no-int-to-ptr)
  samp_emu_access(result, 4, 4, 1, 1);
  *result = rounded;
}
