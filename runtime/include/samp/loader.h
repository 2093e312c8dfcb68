/* Launches programs from a file that `sampc bundle` wrote. See docs/serving.md.
 *
 * This is the whole interface of libsamp_loader.so, which holds no compiler. Every function is safe
 * from many threads, as long as none frees an object that another still uses. */
#ifndef SAMP_LOADER_H
#define SAMP_LOADER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum samp_status {
  SAMP_OK = 0,
  /* An operand, name or file does not meet the contract. Nothing was launched. */
  SAMP_INVALID_ARGUMENT = 1,
  /* The program cannot be launched at all. */
  SAMP_INVALID_PROGRAM = 2,
  /* There is no CUDA driver, or no such device. */
  SAMP_UNAVAILABLE = 3,
  /* The CUDA driver reported a failure. */
  SAMP_DEVICE_ERROR = 4,
  /* The bundle has no code that this GPU can run. */
  SAMP_NOT_COMPILED = 5,
  /* A fault in this library, or no memory left. */
  SAMP_INTERNAL = 6
} samp_status;

enum { SAMP_F32 = 0, SAMP_F16 = 1, SAMP_BF16 = 2, SAMP_I32 = 3, SAMP_I64 = 4, SAMP_BOOL = 5 };

/* `[rows]` or `[rows, cols]` in the memory of the program's GPU. Columns are contiguous. */
typedef struct samp_tensor {
  void *data;
  /* SAMP_F32 and so on. */
  int32_t dtype;
  int32_t rank;
  int64_t rows;
  /* 1 for rank 1. */
  int64_t cols;
  /* In elements. For an input, 0 gives every row the same values. */
  int64_t row_stride;
} samp_tensor;

/* What a program expects of one input or output. */
typedef struct samp_operand {
  const char *name;
  int32_t dtype;
  int32_t rank;
  /* Each is -1 if each launch decides. */
  int64_t rows;
  int64_t cols;
  /* Operands with the same number have the same rows. */
  int32_t row_group;
  /* Not zero for an output that may be left partly untouched: fill a new buffer with `fill`. */
  int32_t needs_fill;
  int64_t fill;
} samp_operand;

typedef struct samp_bundle samp_bundle;
typedef struct samp_program samp_program;

/* The message of this thread's last failure. It stays valid until the thread's next one. */
const char *samp_last_error(void);

/* Reads and checks a file. It needs no GPU. */
samp_status samp_bundle_open(const char *path, samp_bundle **bundle);

/* Programs that were loaded from the bundle stay valid. Null is ignored. */
void samp_bundle_close(samp_bundle *bundle);

/* Null from the last program on. The text lives as long as the bundle. */
const char *samp_bundle_program_name(const samp_bundle *bundle, size_t index);

/* Loads all of a program's kernels onto the GPU of that index, so that no launch stalls. */
samp_status samp_program_load(const samp_bundle *bundle, const char *name, int device,
                              samp_program **program);

/* Its launches must have finished, and no graph may still hold one. Null is ignored. */
void samp_program_unload(samp_program *program);

/* Null from the last one on. The result lives as long as the program. */
const samp_operand *samp_program_input(const samp_program *program, size_t index);
const samp_operand *samp_program_output(const samp_program *program, size_t index);

/* How much scratch a launch with these shapes needs. It is zero for every built-in op. */
samp_status samp_program_scratch_bytes(const samp_program *program, const samp_tensor *inputs,
                                       size_t input_count, const samp_tensor *outputs,
                                       size_t output_count, size_t *bytes);

/* Checks the operands and launches on `stream`, a CUstream or cudaStream_t. It allocates nothing,
 * waits for nothing and may be captured in a graph. `scratch` may be dirty, and is aligned to 16
 * bytes. */
samp_status samp_program_launch(const samp_program *program, const samp_tensor *inputs,
                                size_t input_count, const samp_tensor *outputs, size_t output_count,
                                void *scratch, size_t scratch_bytes, void *stream);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
