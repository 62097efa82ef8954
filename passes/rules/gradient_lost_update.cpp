#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kLostUpdate{
    {"gradient/lost-update", Level::Note, "A parameter's updates are too small to change it.",
     R"md(The parameter gets gradients, but the learning rate times the gradient is below the spacing of
its dtype, so each step rounds back to the same value. Only `torchvet.watch` reports this.

Flagged:

```python
model = model.bfloat16()  # 1 + 0.001 is 1 in bfloat16
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
```

Instead:

```python
with torch.autocast("cuda", torch.bfloat16):  # the weights stay in float32
    loss = model(batch)
```

Quiet for a parameter that the steps do change. It is a note because healthy runs have it too, in
layers that start with very small gradients.)md"},
    [](PassManager&, Findings&) {}};

}  // namespace torchvet::rules
