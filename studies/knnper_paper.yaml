# kNN-Per's table and figures at the poster's scale. It needs the hub and a GPU.
# The data sets' settings are in src/disticl/knnper/settings/tasks.yaml, and the experiments' beside it.
study: knnper_paper
pipeline: knnper
datasets: [femnist, cifar10, cifar100, shakespeare]
methods: [local, fedavg, fedavg_plus, clustered_fl, ditto, fedrep, apfl, knn_per]
experiments: [main, quality, compression, capacity, shift, new_clients]
seeds: [0]
conda_env: gpu
tasks:  # the authors start MobileNet-v2 from ImageNet weights
  femnist: {pretrained: google/mobilenet_v2_1.0_224}
  cifar10: {pretrained: google/mobilenet_v2_1.0_224}
  cifar100: {pretrained: google/mobilenet_v2_1.0_224}
