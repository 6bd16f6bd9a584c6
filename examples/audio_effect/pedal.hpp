// The effect to be learned, and something to play through it.
#pragma once

#include <cmath>
#include <numbers>
#include <random>
#include <vector>

namespace pedal {

inline constexpr int sample_rate = 48000;

/// Plucked notes of random pitch and loudness, eight in a second.
inline std::vector<float> play(double seconds, unsigned seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<double> unit;
    std::vector<float> audio(static_cast<std::size_t>(seconds * sample_rate));
    constexpr std::size_t note_length = 6000;
    for (std::size_t start = 0; start < audio.size(); start += note_length) {
        const double hertz = 80 * std::exp2(3.5 * unit(random));
        const double loudness = 0.05 + 0.45 * unit(random);
        for (std::size_t i = 0; i < 2 * note_length && start + i < audio.size(); ++i) {
            const double time = static_cast<double>(i) / sample_rate;
            for (int harmonic = 1; harmonic <= 5; ++harmonic) {
                const double wave = std::sin(2 * std::numbers::pi * harmonic * hertz * time);
                audio[start + i] +=
                    static_cast<float>(loudness / harmonic * std::exp(-(16 + 4 * harmonic) * time) * wave);
            }
        }
    }
    return audio;
}

/// An overdrive with memory: a bass cut, a clipper whose bias sags as it is driven, and a tone filter.
inline std::vector<float> overdrive(std::vector<float> audio) {
    double bass = 0;
    double sag = 0;
    double tone = 0;
    for (float& sample : audio) {
        bass += 0.02 * (sample - bass);
        const double clipped = std::tanh(9 * (sample - 0.7 * bass) - 0.8 * sag);
        sag += 0.02 * (std::abs(clipped) - sag);
        tone += 0.3 * (clipped - tone);
        sample = static_cast<float>(0.5 * tone);
    }
    return audio;
}

}  // namespace pedal
