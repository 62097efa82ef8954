#pragma once

namespace torchvet::monitor {

/// Has the dispatcher send the calls of monitored threads to their ledgers, once.
void register_observer();

}  // namespace torchvet::monitor
