// Lets Python handle Ctrl-C and other signals while the kernels run without its lock.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>

#include "../interrupt.hpp"

namespace boxsieve {

inline void watch_signals() {
    namespace nb = nanobind;
    using Clock = std::chrono::steady_clock;
    // Only that thread runs handlers.
    static const auto main_thread =
        nb::cast<unsigned long>(nb::module_::import_("threading").attr("main_thread")().attr("ident"));
    host_check = [] {
        static Clock::time_point due;
        if (PyThread_get_thread_ident() != main_thread || Clock::now() < due) return;
        const nb::gil_scoped_acquire locked;
        due = Clock::now() + std::chrono::milliseconds(50);  // the lock may be in demand
        if (PyErr_CheckSignals()) throw nb::python_error();
    };
}

}  // namespace boxsieve
