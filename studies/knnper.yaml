# kNN-Per's table and figures at a size that two CPU cores can run: small models, fewer clients.
# The scales of `knn_per` span both kernels. FedRep cannot have fewer than one epoch, and at 0.7
# ClusteredFL no longer splits.
study: knnper
pipeline: knnper
datasets: [femnist, cifar10, cifar100, shakespeare]
methods: [local, fedavg, fedavg_plus, clustered_fl, ditto, fedrep, apfl, knn_per]
experiments: [main, quality, compression, capacity, shift, new_clients]
seeds: [0]
tasks:
  femnist:
    model: cnn
    clients: 200
    rounds: 120
    clients_per_round: 14
    batch_size: 16
    kernel: auto
    tuning:
      local: [0.003, 0.01, 0.03]
      fedavg: [0.03, 0.1, 0.3]
      fedavg_plus: [0.001, 0.003, 0.01, 0.03, 0.1]
      clustered_fl: [0.5, 0.7]
      ditto: [1, 3, 10]
      fedrep: [1, 2]
      apfl: [0.1, 0.25]
      knn_per: &scales [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
  cifar10: &cifar
    model: cnn
    clients: 40
    rounds: 80
    clients_per_round: 10
    batch_size: 16
    kernel: auto
    tuning: &cifar_tuning
      local: [0.001, 0.003, 0.01]
      fedavg: [0.003, 0.01, 0.03]
      fedavg_plus: [0.03, 0.1, 0.3, 1]
      clustered_fl: [0.4, 0.6]
      ditto: [0.3, 1, 3]
      fedrep: [1, 2]
      apfl: [0.1, 0.25]
      knn_per: *scales
  cifar100:
    <<: *cifar
    tuning:
      <<: *cifar_tuning
      local: [0.003, 0.01, 0.03]
      fedavg: [0.01, 0.03, 0.1]
  shakespeare:
    model: small_lstm
    clients: 50
    min_examples: 100
    max_examples: 150
    rounds: 100
    clients_per_round: 5
    kernel: auto
    tuning:
      local: [0.1, 0.3, 1]
      fedavg: [1, 3, 10]
      fedavg_plus: [0.001, 0.003, 0.01, 0.03]
      clustered_fl: [0.5, 0.7]
      ditto: [0.001, 0.01]
      fedrep: [1, 2]
      apfl: [0.25, 0.5, 0.75]
      knn_per: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
designs:
  capacity:
    sweep: {dirichlet_alpha: [0.1, 0.3, 1], capacity: [0, 0.05, 0.1, 0.25, 0.5, 1]}
