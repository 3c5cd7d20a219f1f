// Many pictures' candidates in one call, spread over threads.
#pragma once

#include <atomic>
#include <variant>

#include "../parallel.hpp"
#include "inputs.hpp"
#include "results.hpp"

namespace boxsieve::batch {

// A thread takes about as long to wake as this many boxes take to suppress.
constexpr std::size_t kBoxesPerThread = 2048;
// A thread takes pictures in a row that have this many. With fewer, threads wait for each other's caches.
constexpr std::size_t kBoxesPerShare = 512;

template <class T>
struct TypedJob {
    Picture<T> picture;
    Result<T> result;

    void run(const Kernels& kernels, const Program& program, Shelf* shelf) {
        result.shelf = shelf;
        kernels.of<T>().run(program, picture, Want::detections, result);
    }
};

struct Job {
    explicit Job(nb::handle record) : given(record) {
        if (given.needs_doubles()) typed.emplace<TypedJob<double>>();
    }

    Inputs given;
    std::variant<TypedJob<float>, TypedJob<double>> typed;
};

struct alignas(64) Share {
    std::unique_ptr<Shelf> shelf;
    std::atomic<bool> done{false};
};

// Gives `make(*columns)` of each picture's detections. Tuples, which no other thread can change, keep
// the arrays alive while the lock is released.
inline nb::object run_many(const Kernels& kernels, const Program& program, nb::tuple pictures,
                           std::size_t threads, nb::handle make) {
    std::vector<Job> jobs;
    jobs.reserve(pictures.size());
    std::vector<std::size_t> offsets{0};  // of each share's jobs
    std::size_t work = 0, shared_out = 0;
    for (const nb::handle record : pictures) {
        Job& job = jobs.emplace_back(record);
        const auto read = [&](auto& own) {
            if (!job.given.read(program.geometry, own.picture)) return false;
            work += own.picture.count + (job.given.has_pixels() ? kBoxesPerThread : 0);
            return true;
        };
        if (!std::visit(read, job.typed)) return nb::int_(jobs.size() - 1);
        if (work - shared_out >= kBoxesPerShare || jobs.size() == pictures.size())
            offsets.push_back(jobs.size()), shared_out = work;
    }
    std::vector<Share> shares(offsets.size() - 1);
    nb::list results;
    const auto make_result = [&](auto& own) {
        if (own.result.refused) return false;
        const nb::object columns = to_python(own.result, Want::detections, 0, program.geometry);
        PyObject* made = PyObject_CallObject(make.ptr(), columns.ptr());
        if (!made) throw nb::python_error();
        results.append(nb::steal(made));
        return true;
    };
    std::size_t handed_over = 0;
    const auto make_results = [&] {
        for (; handed_over < shares.size() && shares[handed_over].done; ++handed_over)
            while (results.size() < offsets[handed_over + 1])
                if (!std::visit(make_result, jobs[results.size()].typed)) return;
    };
    {
        nb::gil_scoped_release unlocked;
        const auto caller = std::this_thread::get_id();
        threads = std::min(threads, work / kBoxesPerThread);
        std::size_t left_before = shares.size();
        in_parallel(shares.size(), threads, [&](std::size_t index) {
            if (offsets[index + 1] - offsets[index] > 1) shares[index].shelf = std::make_unique<Shelf>();
            Shelf* shelf = shares[index].shelf.get();
            for (std::size_t job = offsets[index]; job < offsets[index + 1]; ++job)
                std::visit([&](auto& own) { own.run(kernels, program, shelf); }, jobs[job].typed);
            shares[index].done = true;
            // Of small pictures, the results are a fifth of the work, and only the caller can make them.
            // It does so meanwhile, but seldom, as the lock may be in demand.
            const std::size_t left = shares.size() - index;
            if (threads < 2 || std::this_thread::get_id() != caller || 2 * left > left_before) return;
            left_before = left;
            const nb::gil_scoped_acquire locked;
            make_results();
        });
    }
    make_results();
    return results.size() < jobs.size() ? nb::int_(results.size()) : nb::object(results);
}

}  // namespace boxsieve::batch
