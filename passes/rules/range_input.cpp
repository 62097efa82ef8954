#include "passes/rules/rules.h"

namespace torchvet::rules {

// Only a run on real batches can show this, so runtime/checked_run.cpp states the findings.
const Rule kInputRange{
    {"range/input", Level::Warning, "A batch leaves the `--range` of an input, or is not finite.",
     R"md(What was proved under the declared range does not hold for such a batch. Often the data has
missed a step of its preparation. Only `torchvet run` reports it.

Flagged:

```console
$ torchvet run model.pt2 --example raw.pt --range image=0:1  # pixels go up to 255
```

Instead:

```console
$ torchvet run model.pt2 --example scaled.pt --range image=0:1
```

Quiet for an input without a declared range, unless a NaN or infinity in it reaches an output or
a gradient, which is an error.)md"},
    [](PassManager&, Findings&) {}};

}  // namespace torchvet::rules
