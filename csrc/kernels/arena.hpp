// Scratch memory. An ordinary picture fits in a block that each thread keeps between calls.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#ifdef __linux__
#include <sys/mman.h>
#elif defined(_WIN32)
#include <malloc.h>
#endif

#ifdef BOXSIEVE_SANITIZE
#include <sanitizer/asan_interface.h>
#endif

#ifdef __MINGW32__
#include <cxxabi.h>
extern "C" void* __dso_handle;
#endif

#include "../interrupt.hpp"

namespace boxsieve::BOXSIEVE_ISA {

// In the units of Arena::spend. At worst, a query meets every box of the picture.
constexpr std::ptrdiff_t kQueryCost = 64;

class Arena {
public:
    // Gives back what was taken during its life.
    class Scope {
    public:
        explicit Scope(Arena& arena)
            : arena_(arena), next_(arena.next_), end_(arena.end_), extra_(arena.extra_) {}
        Scope(const Scope&) = delete;
        ~Scope() {
            arena_.next_ = next_, arena_.end_ = end_;
            while (arena_.extra_ != extra_) {
                void* block = arena_.extra_;
                arena_.extra_ = *static_cast<void**>(block);
                release(block);
            }
        }

    private:
        Arena& arena_;
        char *next_, *end_;
        void* extra_;
    };

    static Arena& of_this_thread() {
#ifdef __MINGW32__
        // There a thread_local's memory is freed before its destructor runs.
        thread_local Arena* const arena = [] {
            Arena* made = new Arena;
            abi::__cxa_thread_atexit([](void* own) { delete static_cast<Arena*>(own); }, made, &__dso_handle);
            return made;
        }();
        return *arena;
#else
        thread_local Arena arena;
        return arena;
#endif
    }

    Arena() : kept_(allocate(kKeptBytes)), next_(kept_), end_(kept_ + kKeptBytes) {}
    Arena(const Arena&) = delete;
    ~Arena() { release(kept_); }

    // Makes room for a large job in one block, whose pages the job's parts then reuse. Pages that
    // are never touched cost nothing.
    void expect(std::size_t bytes) {
        if (bytes <= std::size_t(end_ - next_)) return;
        next_ = take_extra(bytes);
        end_ = next_ + bytes;
    }

    // Counts work, in boxes, and now and then lets the caller interrupt it.
    void spend(std::ptrdiff_t work) {
        if ((unchecked_ += work) > kCheckedEvery) unchecked_ = 0, check_interrupt();
    }

    // Uninitialised, and aligned for vectors.
    template <class T>
    T* take(std::size_t count) {
#ifdef BOXSIEVE_SANITIZE
        return reinterpret_cast<T*>(take_guarded(count * sizeof(T)));
#endif
        const std::size_t bytes = (count * sizeof(T) + kAlignment - 1) & ~(kAlignment - 1);
        if (bytes > std::size_t(end_ - next_)) return reinterpret_cast<T*>(take_extra(bytes));
        next_ += bytes;
        return reinterpret_cast<T*>(next_ - bytes);
    }

    // It is never destroyed, so it may hold nothing but memory of the arena.
    template <class T, class... Arguments>
    T* make(Arguments&&... arguments) {
        return new (take<T>(1)) T(std::forward<Arguments>(arguments)...);
    }

    template <class T>
    T* zeros(std::size_t count) {
        return static_cast<T*>(std::memset(static_cast<void*>(take<T>(count)), 0, count * sizeof(T)));
    }

    template <class T>
    T* copy(const T* from, std::size_t count) {
        return static_cast<T*>(std::memcpy(take<T>(count), from, count * sizeof(T)));
    }

private:
    static constexpr std::ptrdiff_t kCheckedEvery = 128 * kQueryCost;
    static constexpr std::size_t kAlignment = 64, kKeptBytes = 8 << 20, kHugePage = 2 << 20;

    static char* allocate(std::size_t bytes, std::size_t alignment = kAlignment) {
#ifdef _WIN32
        void* block = _aligned_malloc(bytes, alignment);
        if (!block) throw std::bad_alloc();
#else
        void* block;
        if (posix_memalign(&block, alignment, bytes)) throw std::bad_alloc();
#endif
        return static_cast<char*>(block);
    }

    static void release(void* block) {
#ifdef _WIN32
        _aligned_free(block);
#else
        std::free(block);
#endif
    }

    __attribute__((noinline)) char* take_extra(std::size_t bytes) {
        const bool huge = bytes >= kHugePage / 2;
        bytes += kAlignment;
        if (huge) bytes = (bytes + kHugePage - 1) & ~(kHugePage - 1);
        char* block = allocate(bytes, huge ? kHugePage : kAlignment);
#ifdef MADV_HUGEPAGE
        if (huge) madvise(block, bytes, MADV_HUGEPAGE);  // page faults would cost more than the work
#endif
        *reinterpret_cast<void**>(block) = extra_;
        extra_ = block;
        return block + kAlignment;
    }

#ifdef BOXSIEVE_SANITIZE
    // A block of its own with poison on both sides, so that an overrun or a use after its scope shows.
    char* take_guarded(std::size_t bytes) {
        char* data = take_extra(bytes);
        ASAN_POISON_MEMORY_REGION(data - kAlignment + sizeof extra_, kAlignment - sizeof extra_);
        if (bytes >= kHugePage / 2)
            ASAN_POISON_MEMORY_REGION(data + bytes, -(bytes + kAlignment) % kHugePage);
        return data;
    }
#endif

    char *kept_, *next_, *end_;
    void* extra_ = nullptr;  // a list of blocks from the heap, newest first
    std::ptrdiff_t unchecked_ = 0;
};

}  // namespace boxsieve::BOXSIEVE_ISA
