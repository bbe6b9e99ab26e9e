"""Every threshold by which measured windows are gated, scored and given a verdict."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """They are saved with an enrolment. Lengths are in windows of 2 s."""

    bare_motor: bool = False  # it has no blade-pass lines, so it is known by its broad spectrum

    # The gate: is it running rotors, this drone, and at a speed that is known?
    faint_snr: float = 0.75  # a window's line SNR may dip to this, among clearer ones
    clear_snr: float = 2.0
    heard_share: float = 0.65  # of equally loud windows must have lines, if those are faint
    min_envelope_similarity: float = 0.35  # for a bare motor, this counts as a line SNR of 1
    envelope_distance_db: float = 5  # enrolment raises that, to allow about this RMS difference
    whine_db: float = 3  # a bare motor has a line this high above 1 kHz, and noise has none
    max_crest_db: float = 12  # over the enrolled crest factor
    max_mains_share: float = 0.85
    min_similarity: float = 0.5  # for health; enrolment lowers it for a drone that varies more
    min_speed_fit: float = 0.4  # for any verdict, if the lines are deep; in proportion if not
    deep_lines_db: float = 1.9
    machine_lines_db: float = 0.6  # lines this deep are a machine's, and not noise
    speed_range: float = 0.26  # around the enrolled speed, in natural log
    other_speed_fit: float = 0.5
    other_speed_gain: float = 0.1
    max_octave_above: float = 0.35
    sure_speed_fit: float = 0.7  # another drone seldom fits this well at any speed
    burst_db: float = 8  # over the quieter part of the flight
    idle_db: float = 12  # under the flight's level
    stopped_db: float = 6  # under the flight's blade-pass level
    as_loud_db: float = 3
    silence_db: float = -120
    clipped_share: float = 0.05  # a pure tone alone spends 3% of its time at its extremes

    # Enrolment: which windows are learnt from, and how far the limits follow the held-out ones.
    copy_correlation: float = 0.6  # two flights of one mission reach 0.2, a 16 kbit/s copy 0.8
    loud_db: float = 10  # the first fit is to windows this near the loudest stretch
    same_order: float = 0.12  # in natural log: a line this near a shaft order is that order
    gap_db: float = 4  # between blade-pass harmonics, where the speed and the blades are right
    dominant_share: float = 0.6  # of the audio: such a recording is held out in parts
    imbalance_margin: float = 1 / 3  # of its limit, divided by the number of recordings
    pattern_fence: float = 5  # interquartile ranges of `off_speed`, divided by that number less 2
    similarity_share: float = 0.75  # `min_similarity` is at most this share of the held-out one
    chance_similarity: float = 0.35  # and at least this, which unrelated sounds reach

    # The score.
    stretch: int = 7  # a symptom must fill most of it, so that a knock does not count
    brief: int = 3  # or, if it is gross, only this many
    gross: float = 1.4  # times its limit
    suspect_imbalance: float = 0.65  # of its limit: this much may be what moved a rotor's speed

    # The verdict.
    manoeuvre_step: float = 0.02  # a change of speed this large, as a share, is another manoeuvre
    same_speed: float = 0.006  # two readings this close agree
    shortest_flight: int = 4
    ending: int = 2  # a flight that ends with this many gross windows is not healthy
    max_unheard: int = 3  # in a stretch; more could hide a fault
    max_unheard_share: float = 0.25  # of the whole flight
    recent: int = 300  # the windows that a stream's present state is judged from
