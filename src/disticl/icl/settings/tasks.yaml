# The built-in tasks. The first seven follow Tables 7, 8 and 17 of the distributed ICL paper.
# `labels` are in the order of the data's class numbers, which is not always Table 17's.

sst5:
  title: SST-5
  hub: KaiLv/UDR_SST-5
  instruction: "Sentiment of the sentence:"
  template: "{text}\nIt was {label}"
  labels: [terrible, bad, okay, good, great]
  wordings: &five_grades
    - &review {instruction: "", template: "Review: {text}\nSentiment: {label}", separator: "\n\n"}
    - {instruction: "", template: "Review: {text}\nStars: {label}", separator: "\n\n", labels: [one, two, three, four, five]}
  clients: 4
  classes_per_client: 2
  k: 32
  proxy_size: 500
  delta: 3

amazon: &reviews
  title: Amazon
  hub: KaiLv/UDR_Amazon
  instruction: "Sentiment of the sentence:"
  template: "{text}\nIt was {label}"
  labels: [terrible, bad, okay, good, great]
  wordings: *five_grades
  clients: 2
  classes_per_client: 3
  k: 8
  proxy_size: 750
  delta: 2

yelp:
  <<: *reviews
  title: Yelp
  hub: KaiLv/UDR_Yelp
  k: 4
  buffer: 2

mr:
  title: MR
  hub: KaiLv/UDR_MR
  instruction: "Sentiment of the sentence:"
  template: "{text}\nIt was {label}"
  labels: [terrible, great]
  wordings:
    - {<<: *review, labels: [negative, positive]}
    - {separator: "\n\n"}
  clients: 4
  classes_per_client: 1
  k: 32
  proxy_size: 500
  delta: 3

yahoo:
  title: Yahoo
  hub: KaiLv/UDR_Yahoo
  instruction: "Topic of the sentence:"
  template: "{text}\nTopic: {label}"
  labels:
    - Society & Culture
    - Science & Mathematics
    - Health
    - Education & Reference
    - Computers & Internet
    - Sports
    - Business & Finance
    - Entertainment & Music
    - Family & Relationships
    - Politics & Government
  wordings:
    - {instruction: "", template: "Question: {text}\nTopic: {label}", separator: "\n\n"}
    - {separator: "\n\n"}
  clients: 2
  classes_per_client: 5
  k: 4
  proxy_size: 750
  delta: 2
  buffer: 2

agnews:
  title: AG News
  hub: KaiLv/UDR_AGNews
  instruction: "Topic of the text:"
  template: "{text}\nTopic: {label}"
  labels: [World, Sports, Business, Technology]
  wordings:
    - {instruction: "", template: "Article: {text}\nTopic: {label}", separator: "\n\n"}
    - {separator: "\n\n"}
  clients: 2
  classes_per_client: 2
  k: 4
  proxy_size: 750
  delta: 2
  buffer: 2

subj:
  title: Subj
  hub: KaiLv/UDR_Subj
  instruction: "Subjectivity of the sentence:"
  template: "{text}\nIt's {label}"
  labels: [subjective, objective]
  wordings:
    - {instruction: "", template: "Sentence: {text}\nType: {label}", separator: "\n\n"}
    - {instruction: "", template: "Sentence: {text}\nSource: {label}", separator: "\n\n", labels: [review, plot]}
  clients: 4
  classes_per_client: 1
  k: 32
  proxy_size: 500
  delta: 3
  quant_ratio: 0.3

helpdesk:
  title: Help desk
  example: helpdesk
  instruction: "Topic of the message:"
  template: "{text}\nTopic: {label}"
  labels: [billing, delivery, account, hardware]
  clients: 2
  classes_per_client: 2
  k: 4
  proxy_size: 40
  delta: 1

# These have no copy on the hub that we have checked, and so need `data_dir`.

banking77:
  title: Banking77
  instruction: "Intent of the customer's message:"
  template: "{text}\nIntent: {label}"
  partition: dirichlet
  clients: 10
  k: 16
  proxy_size: 500

symptom2disease:
  title: Symptom2Disease
  instruction: "Disease that fits the symptoms:"
  template: "{text}\nDisease: {label}"
  test_share: 0.35
  clients: 4
  classes_per_client: 12

nl2bash:
  title: NL2Bash
  instruction: "Shell command for the task:"
  template: "{text}\nCommand: {label}"
  target_column: target
  max_per_word: 1000  # `find` starts 60% of the commands
  test_share: 0.15
  partition: first_word
  clients: 8
  proxy_size: 250

amazon_yelp:
  title: Amazon and Yelp
  merge: [amazon, yelp]
  instruction: "Sentiment of the sentence:"
  template: "{text}\nIt was {label}"
  labels: [terrible, bad, okay, good, great]
