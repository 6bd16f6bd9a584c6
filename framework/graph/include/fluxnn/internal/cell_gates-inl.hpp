// One step of a recurrent cell and its derivatives, written once for any number type T: a float, a SIMD vector or, in
// the forward direction, a Tensor. For a plain cell it is h = tanh(input[0] + recurrent[0]).
//
// A row gives each gate's value as `row[gate]`, and takes them all as `row.put(values...)`. The file is included inside
// a namespace and has no guard, as Highway needs a copy for each instruction set. That namespace must see `sigmoid`,
// `tanh`, `relu` and `mul_add(a, b, c)` for T, and for the derivatives `apply` and the constant `like(x, 1)`.

/// Advances the hidden state `h` and an LSTM's memory `c`. The gates' inputs come in two shares, each with its bias:
/// from the input and from `h`. What the derivatives need goes to `saved`, which takes `saved_gates(cell)` values.
template <class T, class Input, class Recurrent, class Saved>
FLUXNN_SHARED void cell_forward(CellKind cell, const Input& input, const Recurrent& recurrent, const Saved& saved, T& h,
                                T& c) {
    if (cell == CellKind::lstm) {
        const T input_gate = sigmoid(input[0] + recurrent[0]);
        const T forget = sigmoid(input[1] + recurrent[1]);
        const T candidate = tanh(input[2] + recurrent[2]);
        const T output = sigmoid(input[3] + recurrent[3]);
        const T previous_c = c;
        c = mul_add(forget, previous_c, input_gate * candidate);
        const T tanh_c = tanh(c);
        h = output * tanh_c;
        saved.put(input_gate, forget, candidate, output, previous_c, tanh_c);
    } else if (cell == CellKind::gru) {
        const T reset = sigmoid(input[0] + recurrent[0]);
        const T update = sigmoid(input[1] + recurrent[1]);
        const T& recalled = recurrent[2];
        const T candidate = tanh(mul_add(reset, recalled, input[2]));
        h = mul_add(update, h - candidate, candidate);
        saved.put(reset, update, candidate, recalled);
    } else {
        const T total = input[0] + recurrent[0];
        h = cell == CellKind::tanh ? tanh(total) : relu(total);
        saved.put(h);
    }
}

/// Takes the derivatives `dh` and `dc` back through a step, leaving in `dh` the part that does not pass through the
/// weight. Only a GRU reads `previous_h` or writes `d_recurrent`, which for the others equals `d_input`.
template <class T, class Source, class Target>
FLUXNN_SHARED void cell_backward(CellKind cell, const Source& saved, const Source& previous_h, const Target& d_input,
                                 const Target& d_recurrent, T& dh, T& dc) {
    constexpr BinaryOp through_sigmoid = BinaryOp::sigmoid_gradient;
    constexpr BinaryOp through_tanh = BinaryOp::tanh_gradient;
    const T dy = dh;
    dh = like(dy, 0);
    if (cell == CellKind::lstm) {
        const T input_gate = saved[0];
        const T forget = saved[1];
        const T candidate = saved[2];
        const T output = saved[3];
        const T tanh_c = saved[5];
        dc = dc + apply<through_tanh>(dy * output, tanh_c);
        d_input.put(apply<through_sigmoid>(dc * candidate, input_gate), apply<through_sigmoid>(dc * saved[4], forget),
                    apply<through_tanh>(dc * input_gate, candidate), apply<through_sigmoid>(dy * tanh_c, output));
        dc = dc * forget;
    } else if (cell == CellKind::gru) {
        const T reset = saved[0];
        const T update = saved[1];
        const T candidate = saved[2];
        const T d_candidate = apply<through_tanh>(dy * (like(dy, 1) - update), candidate);
        const T d_reset = apply<through_sigmoid>(d_candidate * saved[3], reset);
        const T d_update = apply<through_sigmoid>(dy * (previous_h[0] - candidate), update);
        d_input.put(d_reset, d_update, d_candidate);
        d_recurrent.put(d_reset, d_update, d_candidate * reset);
        dh = dy * update;
    } else {
        d_input.put(cell == CellKind::tanh ? apply<through_tanh>(dy, saved[0])
                                           : apply<BinaryOp::relu_gradient>(dy, saved[0]));
    }
}
