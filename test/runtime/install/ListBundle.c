/* Prints the names of the programs in a bundle. */
#include <samp/loader.h>

#include <stdio.h>

int main(int argc, char **argv) {
  samp_bundle *bundle = NULL;
  if (samp_bundle_open(argc > 1 ? argv[1] : NULL, &bundle) != SAMP_OK) {
    fprintf(stderr, "%s\n", samp_last_error());
    return 1;
  }
  const char *name = NULL;
  for (size_t i = 0; (name = samp_bundle_program_name(bundle, i)); ++i)
    puts(name);
  samp_bundle_close(bundle);
  return 0;
}
