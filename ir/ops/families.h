#pragma once

#include <array>

#include "ir/op_table.h"

namespace torchvet::ops {

OpFamily activations();
OpFamily arithmetic();
OpFamily elementary_functions();
OpFamily factories();
OpFamily layers();
OpFamily linear_algebra();
OpFamily logic();
OpFamily losses();
OpFamily movement();
OpFamily normalisation();
OpFamily products();
OpFamily python_values();
OpFamily reductions();
OpFamily sampling();
OpFamily scatters();
OpFamily special_functions();

inline constexpr std::array kFamilies{activations,
                                      arithmetic,
                                      elementary_functions,
                                      factories,
                                      layers,
                                      linear_algebra,
                                      logic,
                                      losses,
                                      movement,
                                      normalisation,
                                      products,
                                      python_values,
                                      reductions,
                                      sampling,
                                      scatters,
                                      special_functions};

}  // namespace torchvet::ops
