# Table 1 with the paper's own data, encoder and LLM. It needs the hub and a GPU.
study: paper
datasets: [sst5, amazon, yelp, mr, yahoo, agnews, subj]
encoder: sentence-transformers/roberta-large-nli-mean-tokens
normalize: false
llms: [EleutherAI/gpt-neo-2.7B]
precision: fp32
seeds: [0, 1, 2]
order: nearest_first
scoring: perplexity
conda_env: gpu
