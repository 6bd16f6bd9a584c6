// Times single ops on a million float32 elements, and prints a JSON object of microseconds. ops.py compares it with
// PyTorch. With the argument "cuda" they run on a GPU.
#include <fluxnn/fluxnn.hpp>

#include <iostream>

#include "timing.hpp"

using namespace fluxnn;

int main(int argc, char** argv) {
    const Device device = argc > 1 && argv[1] == std::string_view("cuda") ? Device::cuda() : Device::cpu();
    const TensorOptions there{.device = device};
    const Tensor x = randn({1000, 1000}, there);
    const Tensor y = rand({1000, 1000}, there) + 0.5;
    const Tensor flat = reshape(x, {-1});
    const Tensor mask = x > 0;
    const Tensor other_mask = y > 1;
    const Tensor whole = randint(0, 1000, {1000, 1000}, there);
    const Tensor bytes = cast<std::uint8_t>(whole);
    const Tensor rows = randint(0, 1000, {1000, 1}, there);
    const Tensor image = reshape(x, {10, 10, 100, 100});
    const Tensor pixels = channels_last(reshape(x, {10, 40, 50, 50}));
    const Tensor tokens = randn({4, 1024, 256}, there);
    const auto attend = [](const Tensor& t) {
        return dot_product_attention(t, t, t, {.nheads = 4}, {.causal = true}).first;
    };
    const std::vector<std::pair<const char*, std::function<Tensor()>>> ops{
        {"add", [&] { return x + y; }},
        {"divide", [&] { return x / y; }},
        {"pow", [&] { return pow(y, x); }},
        {"sqrt", [&] { return sqrt(y); }},
        {"exp", [&] { return exp(x); }},
        {"expm1", [&] { return expm1(x); }},
        {"log", [&] { return log(y); }},
        {"log1p", [&] { return log1p(y); }},
        {"sin", [&] { return sin(x); }},
        {"tan", [&] { return tan(x); }},
        {"atan", [&] { return atan(x); }},
        {"erf", [&] { return erf(x); }},
        {"round", [&] { return round(x); }},
        {"less", [&] { return x < y; }},
        {"where", [&] { return where(mask, x, y); }},
        {"and", [&] { return mask & other_mask; }},
        {"clamp", [&] { return clamp(x, -1, 1); }},
        {"isfinite", [&] { return isfinite(x); }},
        {"gelu", [&] { return gelu(x); }},
        {"softplus", [&] { return softplus(x); }},
        {"add int64", [&] { return whole + whole; }},
        {"less int64", [&] { return whole < 5; }},
        {"to float64", [&] { return f64(x); }},
        {"to int64", [&] { return cast<std::int64_t>(x); }},
        {"from uint8", [&] { return f32(bytes); }},
        {"sum", [&] { return sum(x); }},
        {"sum 0", [&] { return sum(x, {0}); }},
        {"sum 1", [&] { return sum(x, {1}); }},
        {"sum int64", [&] { return sum(whole); }},
        {"sum bool", [&] { return sum(mask); }},
        {"max 0", [&] { return max(x, {0}); }},
        {"max 1", [&] { return max(x, {1}); }},
        {"var 1", [&] { return var(x, {1}); }},
        {"logsumexp 1", [&] { return logsumexp(x, {1}); }},
        {"cumsum", [&] { return cumsum(flat, 0); }},
        {"cumsum 0", [&] { return cumsum(x, 0); }},
        {"cumsum 1", [&] { return cumsum(x, 1); }},
        {"argmax", [&] { return argmax(x); }},
        {"argmax 0", [&] { return argmax(x, 0); }},
        {"argmax 1", [&] { return argmax(x, 1); }},
        {"sort", [&] { return sort(flat, 0); }},
        {"sort 1", [&] { return sort(x, 1); }},
        {"median 1", [&] { return median(x, 1); }},
        {"softmax 0", [&] { return softmax(x, {0}); }},
        {"softmax 1", [&] { return softmax(x, {1}); }},
        {"gather 1", [&] { return gather(x, 1, whole); }},
        {"gather rows", [&] { return gather(x, 0, rows); }},
        {"scatter_add 0", [&] { return scatter_add(x, 0, whole, 1000); }},
        {"scatter_add 1", [&] { return scatter_add(x, 1, whole, 1000); }},
        {"transpose", [&] { return deepcopy(transpose(x)); }},
        {"cat 1",
         [&] {
             return cat({x, y}, 1);
         }},
        {"reverse 1", [&] { return reverse(x, 1); }},
        {"pad", [&] { return Pad(2)(image); }},
        {"pad reflect", [&] { return Pad(2, {.mode = PadMode::reflect})(image); }},
        {"maxpool",
         [&] {
             return maxpool(pixels, {2, 2});
         }},
        {"attention", [&] { return attend(tokens); }},
        {"attention gradient",
         [&] { return gradient([&](const Tensor& t) { return sum(attend(t)); }, tokens)[tokens]; }},
        {"upsample", [&] { return upsample(image, UpsampleMode::nearest, {.scale = 2}); }},
        {"upsample linear", [&] { return upsample(image, UpsampleMode::linear, {.scale = 2}); }},
        {"rand", [&] { return rand_like(x); }},
        {"randn", [&] { return randn_like(x); }},
        {"randint", [&] { return randint(0, 1000, x.shape(), there); }},
        {"randperm", [&] { return randperm(x.size(), there); }},
        {"arange", [&] { return arange(x.size(), there); }},
        {"onehot", [&] { return onehotbatch(reshape(rows, {-1}), 1000); }},
        {"dot", [&] { return matmul(flat, flat); }}};
    const char* separator = "{";
    for (const auto& [name, op] : ops) {
        std::cout << std::exchange(separator, ", ") << '"' << name
                  << "\": " << 1e3 * bench::median_ms(op, 0.05, device);
    }
    std::cout << "}\n";
}
