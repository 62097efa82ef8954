#include "passes/rules/rules.h"

namespace torchvet::rules {

const Rule kLostUpdate{
    {"gradient/lost-update", Level::Note, "A parameter's updates are too small to change it.",
     R"(The parameter gets gradients, but the learning rate times the gradient is below the spacing of its
dtype, so each step rounds back to the same value. Only `torchvet.watch` reports this.

```python
model = model.bfloat16()                          # 1 + 0.001 is 1 in bfloat16
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
```

Keep the weights in float32 and use autocast:

```python
with torch.autocast("cuda", torch.bfloat16):
    loss = model(batch)
```

It is a note because healthy runs have it too, in layers that start with very small gradients.)"},
    [](PassManager&, Findings&) {}};

}  // namespace torchvet::rules
