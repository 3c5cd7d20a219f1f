// Spreads pictures over threads. The threads end with the call, so a fork inherits none.
#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

namespace boxsieve {

template <class Job>
void in_parallel(std::size_t jobs, std::size_t threads, const Job& job) {
    std::atomic<std::size_t> next{0};
    std::atomic<bool> failed{false};
    std::exception_ptr failure;
    auto work = [&] {
        try {
            for (std::size_t index; (index = next++) < jobs;) job(index);
        } catch (...) {
            next = jobs;
            if (!failed.exchange(true)) failure = std::current_exception();
        }
    };
    std::vector<std::thread> workers;
    workers.reserve(threads < jobs ? threads : jobs);
    try {
        while (workers.size() + 1 < threads && workers.size() + 1 < jobs) workers.emplace_back(work);
    } catch (const std::system_error&) {
        // The system has no more threads to give; those that started do all the jobs.
    }
    work();
    for (auto& worker : workers) worker.join();
    if (failure) std::rethrow_exception(failure);
}

}  // namespace boxsieve
