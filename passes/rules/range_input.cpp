#include "passes/rules/rules.h"

namespace torchvet::rules {

// Only a run on real batches can show this, so runtime/checked_run.cpp states the findings.
const Rule kInputRange{
    {"range/input", Level::Warning, "A batch leaves the `--range` of an input, or is not finite.",
     R"(`torchvet run` reports it. What was proved under that range does not hold for such a batch.

```console
$ torchvet run model.pt2 --example batch.pt --range image=0:1   # pixels still go up to 255
```

Quiet for an input without a declared range, unless a NaN or infinity in it reaches an output or a
gradient, which is an error.)"},
    [](PassManager&, Findings&) {}};

}  // namespace torchvet::rules
