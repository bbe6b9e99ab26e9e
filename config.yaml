# The defaults of train.py, eval.py and test.py. Each key is also a flag: n_mels is --n-mels.
# In a path, {name} is the detector's name ("baseline" for wavenet), so that none overwrites another.

detector: wavenet  # which detector to train or score with: a name, or FILE.py:CLASS
params: {}  # detectors' parameters, such as {blocks: 4}, for those that have them; as a flag, --param blocks=4
members:  # for a fused model: the FILE.py:CLASS of each member that is your own, with commas between

layout: icsv31  # of the data: icsv31 (the three folders below), dcase, or manifest
data_dir: ./data  # holds the three folders below or, for dcase, a folder for each machine
manifest:  # a CSV that lists each clip's file, split, group, condition and label
train_dir: "{data_dir}/train"  # healthy training clips
eval_dir: "{data_dir}/eval"  # eval clips, labelled by their names
test_dir: "{data_dir}/test"  # test clips
test_labels:  # the test labels, as a CSV or its zip; if empty, they are sought beside the test folder
skip_bad: false  # leave out unusable audio files instead of stopping

result_dir: ./results/{name}  # where the score files go
model_dir: ./model/{name}  # where the model and its checkpoints go
model_path: "{name}.pth"  # the model's file name, inside the model folder

epochs: 100  # passes of training
batch_size: 64  # clips in a training step
lr: 1e-3  # the optimiser's learning rate
seed: 2025  # seeds the first weights and the order of the batches
resume: false  # go on from the last checkpoint
eval_every: 0  # print and record the eval AUC every so many epochs of wavenet; 0 is never

device: auto  # auto, cpu, cuda or cuda:N; auto takes a GPU if there is one
gpu: 0  # which GPU
precision: auto  # of training: auto, fp32 or bf16; auto is bf16 on a GPU that has it, else fp32
compile: false  # always use torch.compile; by default only long runs on a GPU do, since it is slow to start
eager: false  # never use torch.compile, nor its CUDA graphs
n_workers: 4  # threads that decode audio, at most one for each core
tensorboard:  # a folder to log the training losses in; needs the tensorboard extra
energy: false  # report the energy used and its CO2; needs the energy extra

sr: 16000  # sample rate in Hz; other rates are resampled
n_fft: 1024  # FFT size of wavenet's spectrogram
win_length: 1024  # its window, in samples
hop_length: 512  # its hop, in samples
n_mels: 128  # its mel bands
power: 2.0  # its exponent: 1 for magnitude, 2 for power
