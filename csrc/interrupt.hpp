// How long work is stopped: it calls check_interrupt now and then, which may throw.
#pragma once

#include <atomic>

namespace boxsieve {

// The host's check, such as Python's for Ctrl-C. Any thread may call it.
inline void (*host_check)() = nullptr;

// Ends a job whose batch has failed on another thread.
struct Abandoned {};
inline thread_local const std::atomic<bool>* batch_failed = nullptr;

__attribute__((noinline, cold)) inline void check_interrupt() {
    if (batch_failed && *batch_failed) throw Abandoned{};
    if (host_check) host_check();
}

}  // namespace boxsieve
