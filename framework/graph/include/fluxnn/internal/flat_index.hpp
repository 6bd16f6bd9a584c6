#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

namespace fluxnn::detail {

/// A hash table from two words to a number. Every step fills it anew, so unlike std::unordered_map it keeps its memory.
class FlatIndex {
public:
    using Key = std::pair<std::uint64_t, std::uint64_t>;
    static constexpr std::int32_t absent = -1;

    std::int32_t find(Key key) const { return entries_[place_of(key)].value; }

    void assign(Key key, std::int32_t value) {
        if (2 * count_ >= entries_.size()) {
            grow();
        }
        Entry& entry = entries_[place_of(key)];
        count_ += entry.value == absent ? 1 : 0;
        entry = {key, value};
    }

    void clear() {
        for (Entry& entry : entries_) {
            entry.value = absent;
        }
        count_ = 0;
    }

private:
    struct Entry {
        Key key;
        std::int32_t value = absent;
    };

    /// Kept out of `assign`, so that the compiler inlines that.
    [[gnu::noinline]] void grow() {
        for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(2 * entries_.size()))) {
            if (entry.value != absent) {
                entries_[place_of(entry.key)] = entry;
            }
        }
    }

    std::size_t place_of(Key key) const {
        constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
        const std::uint64_t mixed = key.first + key.second * golden_ratio;
        for (std::size_t place = (mixed ^ mixed >> 32) * golden_ratio >> 32;; ++place) {
            place &= entries_.size() - 1;
            if (entries_[place].value == absent || entries_[place].key == key) {
                return place;
            }
        }
    }

    std::vector<Entry> entries_ = std::vector<Entry>(64);
    std::size_t count_ = 0;
};

}  // namespace fluxnn::detail
