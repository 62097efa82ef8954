#include "passes/settings.h"

#include <fnmatch.h>

namespace torchvet {

bool Settings::declares_frozen(const ModuleTensor& tensor) const {
  for (const std::string& glob : frozen) {
    for (const std::string& name : tensor.names) {
      // A module's name stands for all its parameters.
      if (fnmatch(glob.c_str(), name.c_str(), 0) == 0 ||
          fnmatch((glob + ".*").c_str(), name.c_str(), 0) == 0) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace torchvet
