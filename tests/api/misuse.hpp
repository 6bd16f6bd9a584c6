// What the misuse suites share: judging a call, and the hostile values to make it with.
#pragma once

#include <fluxnn/internal/text.hpp>

#include "support/check.hpp"

namespace test {

/// More elements than any address space holds, but not more than a shape may have.
inline constexpr std::int64_t huge = std::int64_t{1} << 48;

/// The message of the fluxnn::Error that `call` throws, if it throws one. Any other exception fails the test.
inline std::optional<std::string> refusal(const std::string& what, const std::function<void()>& call) {
    BOOST_TEST_CHECKPOINT(what);
    try {
        call();
        fluxnn::synchronize(device());
    } catch (const fluxnn::Error& error) {
        return error.what();
    } catch (const std::exception& error) {
        BOOST_ERROR(what << " threw something that is no fluxnn::Error: " << error.what());
        return error.what();
    }
    return std::nullopt;
}

/// Checks that `call` returns if it is `valid`, and throws a fluxnn::Error if not.
inline void judge(const std::string& what, bool valid, const std::function<void()>& call) {
    const std::optional<std::string> message = refusal(what, call);
    BOOST_CHECK_MESSAGE(message.has_value() != valid, what << (message ? " threw " + *message : " was accepted"));
}

}  // namespace test
