// Spreads jobs over threads. The threads stay for a second after their last job, as starting one takes
// as long as a small batch. The child of a fork starts with none.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#ifndef _WIN32
#include <pthread.h>
#endif

#include "interrupt.hpp"

namespace boxsieve {

class ThreadPool {
public:
    using Job = std::function<void(std::size_t)>;

    // Never destroyed, as its threads may outlive the program's end. A child's copy may be locked by a
    // thread that the child doesn't have, and is left alone.
    static ThreadPool& instance() {
        static ThreadPool* pool = [] {
#ifndef _WIN32
            pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
#endif
            return new ThreadPool;
        }();
        return *pool;
    }

    // The caller works too, and doesn't wait for a helper that is slow to wake.
    void run(std::size_t jobs, std::size_t helpers, const Job& job) {
        Batch batch{job, jobs, helpers};
        {
            const std::lock_guard lock(mutex_);
            open_.push_back(&batch);
            for (seats_ += helpers; idle_ < seats_ && start_thread();) ++idle_;
        }
        wanted_.notify_all();
        batch.work();
        std::unique_lock lock(mutex_);
        open_.erase(std::find(open_.begin(), open_.end(), &batch));
        seats_ -= std::exchange(batch.seats, 0);
        const auto is_done = [&] { return !batch.working; };
        while (!wait(lock, done_, std::chrono::milliseconds(20), is_done)) {
            lock.unlock();
            if (!batch.failed) batch.guard(check_interrupt);
            lock.lock();
        }
        if (batch.failure) std::rethrow_exception(batch.failure);
    }

private:
    struct Batch {
        const Job& job;
        const std::size_t jobs;
        std::size_t seats;
        std::atomic<std::size_t> next{0}, working{0};
        std::atomic<bool> failed{false};
        std::exception_ptr failure{};

        template <class Work>
        void guard(Work&& work) {
            try {
                work();
            } catch (...) {
                if (!failed.exchange(true)) failure = std::current_exception();
            }
        }

        void work() {
            const auto* outer = std::exchange(batch_failed, &failed);
            guard([this] {
                for (std::size_t index; !failed && (index = next++) < jobs;) job(index);
            });
            batch_failed = outer;
        }
    };

    // Spins at first, as a sleeping thread takes tens of microseconds to wake. `is_ready` reads atomics.
    template <class IsReady>
    static bool wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal,
                     std::chrono::milliseconds longest, IsReady is_ready) {
        using Clock = std::chrono::steady_clock;
        const auto end = Clock::now() + std::chrono::microseconds(150);
        while (!is_ready() && Clock::now() < end) {
            lock.unlock();
            while (!(is_ready() && lock.try_lock()) && Clock::now() < end) std::this_thread::yield();
            if (!lock) lock.lock();
        }
        return signal.wait_for(lock, longest, is_ready);
    }

    // If the system has no more threads to give, those that there are do all the jobs.
    bool start_thread() try {
        std::thread([this] { help(); }).detach();
        return true;
    } catch (const std::system_error&) {
        return false;
    }

    void help() {
        std::unique_lock lock(mutex_);
        while (wait(lock, wanted_, std::chrono::seconds(1), [this] { return seats_ > 0; })) {
            Batch& batch =
                **std::find_if(open_.begin(), open_.end(), [](Batch* each) { return each->seats; });
            --batch.seats, --seats_, --idle_, ++batch.working;
            lock.unlock();
            batch.work();
            lock.lock();
            ++idle_, --batch.working;
            done_.notify_all();
        }
        --idle_;
    }

    std::mutex mutex_;
    std::condition_variable wanted_, done_;
    std::vector<Batch*> open_;
    std::atomic<std::size_t> seats_{0};  // that the open batches have free
    std::size_t idle_ = 0;
};

template <class Job>
void in_parallel(std::size_t jobs, std::size_t threads, const Job& job) {
    threads = std::min(threads, jobs);
    if (threads > 1) return ThreadPool::instance().run(jobs, threads - 1, std::cref(job));
    for (std::size_t index = 0; index < jobs; ++index) job(index);
}

}  // namespace boxsieve
