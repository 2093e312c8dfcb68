// The commands of sampc, one file each.
#pragma once

#include "tools/sampc/Options.h"

namespace samp::cli {

Status emitCommand(const Options &options);
Status runCommand(const Options &options);
Status benchCommand(const Options &options);
Status tuneCommand(const Options &options);
Status bundleCommand(const Options &options);

} // namespace samp::cli
