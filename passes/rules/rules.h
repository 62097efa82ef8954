#pragma once

#include "passes/rule.h"

namespace torchvet::rules {

extern const Rule kAlwaysZeroGradient;
extern const Rule kBlockedGradient;
extern const Rule kDoubleSoftmax;
extern const Rule kFrozenParameter;
extern const Rule kIneffectiveGuard;
extern const Rule kInputRange;
extern const Rule kLayout;
extern const Rule kLostUpdate;
extern const Rule kMissingClamp;
extern const Rule kMixedDevices;
extern const Rule kNanForward;
extern const Rule kNanGradient;
extern const Rule kNanState;
extern const Rule kNotOptimized;
extern const Rule kOutputRange;
extern const Rule kPinnedDevice;
extern const Rule kRedundantBias;
extern const Rule kShouldBeFrozen;
extern const Rule kUnregisteredTensor;
extern const Rule kUnregisteredWeights;
extern const Rule kUnusedParameter;

}  // namespace torchvet::rules
