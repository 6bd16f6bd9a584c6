// The models that are timed. peer_torch.py has the same ones.
#pragma once

#include <fluxnn/fluxnn.hpp>

#include <string>

namespace bench {

struct Workload {
    fluxnn::Chain model;
    fluxnn::Shape input;
};

/// A workload by its name, which may go on to change its settings: "convnet:width=20,size=27,kernel=2,batch=7".
Workload make_workload(const std::string& name);

}  // namespace bench
