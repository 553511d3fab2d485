# The built-in data sets at the poster's scale. The poster gives few settings, so these follow the
# scripts that its authors published. studies/knnper.yaml scales them down to a CPU.

femnist:
  title: FEMNIST
  hub: flwrlabs/femnist
  partition: natural
  clients: 359  # a tenth of the writers

cifar10:
  title: CIFAR-10
  hub: uoft-cs/cifar10

cifar100:
  title: CIFAR-100
  hub: uoft-cs/cifar100
  partition: two_stage
  batch_size: 256
  superclasses:  # for files, which have fine labels only
    - [beaver, dolphin, otter, seal, whale]
    - [aquarium_fish, flatfish, ray, shark, trout]
    - [orchid, poppy, rose, sunflower, tulip]
    - [bottle, bowl, can, cup, plate]
    - [apple, mushroom, orange, pear, sweet_pepper]
    - [clock, keyboard, lamp, telephone, television]
    - [bed, chair, couch, table, wardrobe]
    - [bee, beetle, butterfly, caterpillar, cockroach]
    - [bear, leopard, lion, tiger, wolf]
    - [bridge, castle, house, road, skyscraper]
    - [cloud, forest, mountain, plain, sea]
    - [camel, cattle, chimpanzee, elephant, kangaroo]
    - [fox, porcupine, possum, raccoon, skunk]
    - [crab, lobster, snail, spider, worm]
    - [baby, boy, girl, man, woman]
    - [crocodile, dinosaur, lizard, snake, turtle]
    - [hamster, mouse, rabbit, shrew, squirrel]
    - [maple_tree, oak_tree, palm_tree, pine_tree, willow_tree]
    - [bicycle, bus, motorcycle, pickup_truck, train]
    - [lawn_mower, rocket, streetcar, tank, tractor]

shakespeare:
  title: Shakespeare
  hub: flwrlabs/shakespeare
  model: lstm
  partition: natural
  clients: null
  min_examples: 5
  batch_size: 4  # windows, of 80 labels each
  weight_decay: 0
  tuning:
    local: [0.1, 0.3, 1]
    fedavg: [0.1, 0.3, 1]
    ditto: [0.01, 0.1, 1]
    knn_per: [0.3, 1, 3]
