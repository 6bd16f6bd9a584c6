// Each macro turns on one slip. Without any, the file compiles.
#include <fluxnn/arithmetic.hpp>
#include <fluxnn/attention.hpp>
#include <fluxnn/chain.hpp>

using namespace fluxnn;

struct Block {
    Dense dense{{2, 2}};

    Tensor operator()(const Tensor& x) { return dense(x); }
    FLUXNN_LAYER(Block, dense)
};

void slip([[maybe_unused]] const MultiHeadAttention& attention, [[maybe_unused]] const Tensor& x) {
#if defined(CALL_WITHOUT_CONST)
    const Chain model{Dense({2, 2}), Block{}};
#elif defined(ATTENTION_IN_A_SUM)
    const Tensor y = x + attention(x);
#elif defined(FUNCTION_IN_TESTMODE)
    testmode([](const Tensor& y) { return y; });
#elif defined(PLAIN_STRUCT_IN_TESTMODE)
    struct Plain {
        Dropout dropout{0.5};
    };
    testmode(Plain{});
#endif
}
