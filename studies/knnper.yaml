# kNN-Per's table and figures at a size that two CPU cores can run: small models, fewer clients.
study: knnper
pipeline: knnper
datasets: [femnist, cifar10, cifar100, shakespeare]
methods: [local, fedavg, fedavg_plus, clustered_fl, ditto, fedrep, apfl, knn_per]
experiments: [main, quality, compression, capacity, shift, new_clients, tuned]
seeds: [0]
tasks:
  femnist:
    model: cnn
    clients: 200
    rounds: 120
    clients_per_round: 14
    batch_size: 16
    tuning: {ditto: [1, 3, 10]}
  cifar10: &cifar
    model: cnn
    clients: 40
    rounds: 80
    clients_per_round: 10
    batch_size: 16
    tuning: {local: [0.003, 0.01, 0.03], fedavg: [0.01, 0.03, 0.1], ditto: [0.3, 1, 3]}
  cifar100: *cifar
  shakespeare:
    model: small_lstm
    clients: 50
    min_examples: 100
    max_examples: 150
    rounds: 100
    clients_per_round: 5
    tuning: {local: [0.3, 1, 3], fedavg: [0.3, 1, 3]}
designs:
  capacity:
    sweep: {dirichlet_alpha: [0.1, 0.3, 1], capacity: [0, 0.05, 0.1, 0.25, 0.5, 1]}
  tuned:
    title: kNN-Per and fine-tuning, both tuned widely
    about: The grids reach past the best candidate, and validation data choose kNN-Per's kernel.
    methods: [fedavg, fedavg_plus, knn_per]
    kernel: auto
    tasks:
      femnist:
        tuning:
          fedavg: [0.03, 0.1, 0.3]
          fedavg_plus: [0.001, 0.003, 0.01, 0.03, 0.1]
          knn_per: &scales [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
      cifar10:
        tuning: {fedavg: [0.003, 0.01, 0.03], fedavg_plus: &shares [0.03, 0.1, 0.3, 1], knn_per: *scales}
      cifar100:
        tuning: {fedavg_plus: *shares, knn_per: *scales}
      shakespeare:
        tuning:
          fedavg: [1, 3, 10]
          fedavg_plus: [0.001, 0.003, 0.01, 0.03]
          knn_per: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3]
    show: [accuracy, gain, tuning]
