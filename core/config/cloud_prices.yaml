# The list prices of Bedrock and Vertex AI, made like those in prices.yaml and of the same date. They
# are apart so that an installation without a cloud does not spend time on reading them.
#
# A name that is not listed may still have a price: see `cloud_names.rs` in talon-domain.
providers:
  bedrock:
    models:
      "ai21.jamba-instruct-v1:0": {input_per_1m: 0.5, output_per_1m: 0.7}
      "amazon.nova-2-lite-v1:0": {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.075, cache_write_per_1m: 0, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "amazon.nova-2-multimodal-embeddings-v1:0": {input_per_1m: 0.135, output_per_1m: 0}
      "amazon.nova-2-pro-preview-20251202-v1:0": {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.3125, cache_write_per_1m: 0, input_audio_per_1m: 1.25, input_image_per_1m: 1.25, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "amazon.nova-lite-v1:0": {input_per_1m: 0.06, output_per_1m: 0.24, cache_read_per_1m: 0.015, cache_write_per_1m: 0, tier_factors: {batch: 0.5}}
      "amazon.nova-micro-v1:0": {input_per_1m: 0.035, output_per_1m: 0.14, cache_read_per_1m: 0.00875, cache_write_per_1m: 0, tier_factors: {batch: 0.5}}
      "amazon.nova-premier-v1:0": {input_per_1m: 2.5, output_per_1m: 12.5, cache_read_per_1m: 0.625, cache_write_per_1m: 0, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "amazon.nova-pro-v1:0": {input_per_1m: 0.8, output_per_1m: 3.2, cache_read_per_1m: 0.2, cache_write_per_1m: 0, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "amazon.rerank-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {rerank_query: 0.001}}
      amazon.titan-embed-g1-text-02: {input_per_1m: 0.1, output_per_1m: 0}
      amazon.titan-embed-image-v1: {input_per_1m: 0.8, output_per_1m: 0}
      amazon.titan-embed-text-v1: {input_per_1m: 0.1, output_per_1m: 0}
      "amazon.titan-embed-text-v2:0": {input_per_1m: 0.02, output_per_1m: 0}
      amazon.titan-image-generator-v1: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.008}}
      amazon.titan-text-express-v1: {input_per_1m: 0.2, output_per_1m: 0.6}
      amazon.titan-text-lite-v1: {input_per_1m: 0.15, output_per_1m: 0.2}
      "amazon.titan-text-premier-v1:0": {input_per_1m: 0.5, output_per_1m: 1.5}
      "anthropic.claude-3-5-haiku-20241022-v1:0": {input_per_1m: 0.8, output_per_1m: 4, cache_read_per_1m: 0.08, cache_write_per_1m: 1}
      "anthropic.claude-3-5-sonnet-20240620-v1:0": {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75}
      "anthropic.claude-3-5-sonnet-20241022-v2:0": {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75}
      "anthropic.claude-3-7-sonnet-20250219-v1:0": {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75}
      "anthropic.claude-3-opus-20240229-v1:0": {input_per_1m: 15, output_per_1m: 75, cache_read_per_1m: 1.5, cache_write_per_1m: 18.75}
      anthropic.claude-fable-5: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, fees_per_use: {web_search: 0.01}}
      anthropic.claude-fable-5-1: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 0.25, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, fees_per_use: {web_search: 0.01}}
      anthropic.claude-fable-5-2: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.2, cache_write_per_1m: 10, cache_write_1h_per_1m: 16, fees_per_use: {web_search: 0.01}}
      "anthropic.claude-haiku-4-5-20251001-v1:0": {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.1, cache_write_per_1m: 1.25, cache_write_1h_per_1m: 2, tier_factors: {batch: 0.5}}
      anthropic.claude-haiku-5-5: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.01, cache_write_per_1m: 0.125, cache_write_1h_per_1m: 0.2, long_context: {above_tokens: 100000, input_per_1m: 0.5, output_per_1m: 2.5, cache_read_per_1m: 0.05, cache_write_per_1m: 0.625, cache_write_1h_per_1m: 1}, fees_per_use: {web_search: 0.01}}
      anthropic.claude-mythos-5-1: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 0.25, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20}
      anthropic.claude-mythos-5-2: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.2, cache_write_per_1m: 10, cache_write_1h_per_1m: 16}
      anthropic.claude-mythos-preview: {input_per_1m: 27.5, output_per_1m: 137.5, cache_read_per_1m: 2.75, cache_write_per_1m: 34.375, cache_write_1h_per_1m: 55}
      "anthropic.claude-opus-4-1-20250805-v1:0": {input_per_1m: 15, output_per_1m: 75, cache_read_per_1m: 1.5, cache_write_per_1m: 18.75, fees_per_use: {web_search: 0.01}}
      "anthropic.claude-opus-4-20250514-v1:0": {input_per_1m: 15, output_per_1m: 75, cache_read_per_1m: 1.5, cache_write_per_1m: 18.75, fees_per_use: {web_search: 0.01}}
      "anthropic.claude-opus-4-5-20251101-v1:0": {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, fees_per_use: {web_search: 0.01}}
      anthropic.claude-opus-4-6-v1: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, fees_per_use: {web_search: 0.01}}
      anthropic.claude-opus-4-7: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, fees_per_use: {web_search: 0.01}}
      anthropic.claude-opus-4-8: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, fees_per_use: {web_search: 0.01}}
      anthropic.claude-opus-5: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, fees_per_use: {web_search: 0.01}}
      anthropic.claude-opus-5-5: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, cache_write_per_1m: 5, cache_write_1h_per_1m: 8, fees_per_use: {web_search: 0.01}}
      "anthropic.claude-sonnet-4-20250514-v1:0": {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, long_context: {above_tokens: 200000, input_per_1m: 6, output_per_1m: 22.5, cache_read_per_1m: 0.6, cache_write_per_1m: 7.5}, fees_per_use: {web_search: 0.01}}
      "anthropic.claude-sonnet-4-5-20250929-v1:0": {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, cache_write_1h_per_1m: 6, long_context: {above_tokens: 200000, input_per_1m: 6, output_per_1m: 22.5, cache_read_per_1m: 0.6, cache_write_per_1m: 7.5, cache_write_1h_per_1m: 12}, tier_factors: {batch: 0.5}, fees_per_use: {web_search: 0.01}}
      anthropic.claude-sonnet-4-6: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, cache_write_1h_per_1m: 6, fees_per_use: {web_search: 0.01}}
      anthropic.claude-sonnet-5: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5, cache_write_1h_per_1m: 4, fees_per_use: {web_search: 0.01}}
      anthropic.claude-sonnet-5-5: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, cache_write_1h_per_1m: 4, fees_per_use: {web_search: 0.01}}
      "apac.amazon.nova-2-lite-v1:0": {input_per_1m: 0.396, output_per_1m: 3.311, cache_read_per_1m: 0.099, cache_write_per_1m: 0, tier_factors: {flex: 0.5, priority: 1.75}}
      "apac.amazon.nova-2-pro-preview-20251202-v1:0": {input_per_1m: 1.375, output_per_1m: 11, cache_read_per_1m: 0.34375, cache_write_per_1m: 0, input_audio_per_1m: 1.375, input_image_per_1m: 1.375}
      "apac.amazon.nova-lite-v1:0": {input_per_1m: 0.063, output_per_1m: 0.252, cache_read_per_1m: 0.01575, cache_write_per_1m: 0}
      "apac.amazon.nova-micro-v1:0": {input_per_1m: 0.037, output_per_1m: 0.148, cache_read_per_1m: 0.00925, cache_write_per_1m: 0}
      "apac.amazon.nova-pro-v1:0": {input_per_1m: 0.84, output_per_1m: 3.36, cache_read_per_1m: 0.21, cache_write_per_1m: 0, tier_factors: {flex: 0.5, priority: 1.75}}
      apac.anthropic.claude-fable-5: {input_per_1m: 11, output_per_1m: 55, cache_read_per_1m: 1.1, cache_write_per_1m: 13.75, cache_write_1h_per_1m: 22}
      "apac.anthropic.claude-haiku-4-5-20251001-v1:0": {input_per_1m: 1.1, output_per_1m: 5.5, cache_read_per_1m: 0.11, cache_write_per_1m: 1.375, tier_factors: {batch: 0.5}}
      apac.anthropic.claude-haiku-5-5: {input_per_1m: 0.11, output_per_1m: 0.55, cache_read_per_1m: 0.011, cache_write_per_1m: 0.1375, cache_write_1h_per_1m: 0.22, long_context: {above_tokens: 100000, input_per_1m: 0.55, output_per_1m: 2.75, cache_read_per_1m: 0.055, cache_write_per_1m: 0.6875, cache_write_1h_per_1m: 1.1}}
      apac.anthropic.claude-opus-4-7: {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11}
      apac.anthropic.claude-opus-4-8: {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11}
      apac.anthropic.claude-opus-5: {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11, tier_factors: {batch: 0.5}}
      apac.anthropic.claude-opus-5-5: {input_per_1m: 4.4, output_per_1m: 22, cache_read_per_1m: 0.22, cache_write_per_1m: 5.5, cache_write_1h_per_1m: 8.8}
      apac.anthropic.claude-sonnet-4-6: {input_per_1m: 3.3, output_per_1m: 16.5, cache_read_per_1m: 0.33, cache_write_per_1m: 4.125, cache_write_1h_per_1m: 6.6}
      apac.anthropic.claude-sonnet-5: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.22, cache_write_per_1m: 2.75, cache_write_1h_per_1m: 4.4}
      apac.anthropic.claude-sonnet-5-5: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.11, cache_write_per_1m: 2.75, cache_write_1h_per_1m: 4.4}
      au.anthropic.claude-fable-5: {input_per_1m: 11, output_per_1m: 55, cache_read_per_1m: 1.1, cache_write_per_1m: 13.75, cache_write_1h_per_1m: 22}
      "ca.amazon.nova-lite-v1:0": {input_per_1m: 0.064, output_per_1m: 0.256, cache_read_per_1m: 0.016, cache_write_per_1m: 0}
      ca.anthropic.claude-haiku-5-5: {input_per_1m: 0.11, output_per_1m: 0.55, cache_read_per_1m: 0.011, cache_write_per_1m: 0.1375, cache_write_1h_per_1m: 0.22, long_context: {above_tokens: 100000, input_per_1m: 0.55, output_per_1m: 2.75, cache_read_per_1m: 0.055, cache_write_per_1m: 0.6875, cache_write_1h_per_1m: 1.1}}
      ca.anthropic.claude-sonnet-5-5: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.11, cache_write_per_1m: 2.75, cache_write_1h_per_1m: 4.4}
      cohere.command-light-text-v14: {input_per_1m: 0.3, output_per_1m: 0.6}
      cohere.command-text-v14: {input_per_1m: 1, output_per_1m: 2}
      cohere.embed-english-v3: {input_per_1m: 0.1, output_per_1m: 0}
      cohere.embed-multilingual-v3: {input_per_1m: 0.1, output_per_1m: 0}
      "cohere.embed-v4:0": {input_per_1m: 0.12, output_per_1m: 0}
      "cohere.rerank-v3-5:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {rerank_query: 0.002}}
      "deepseek.r1-v1:0": {input_per_1m: 1.35, output_per_1m: 5.4}
      "deepseek.v3-v1:0": {input_per_1m: 0.58, output_per_1m: 1.68, tier_factors: {flex: 0.5, priority: 1.75}}
      deepseek.v3.2: {input_per_1m: 0.62, output_per_1m: 1.85, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "eu.amazon.nova-2-lite-v1:0": {input_per_1m: 0.429, output_per_1m: 3.597, cache_read_per_1m: 0.10725, cache_write_per_1m: 0, tier_factors: {flex: 0.5}, tiers: {priority: {input_per_1m: 0.75075, output_per_1m: 6.29475, cache_read_per_1m: 0.187688, cache_write_per_1m: 0}}}
      "eu.amazon.nova-2-pro-preview-20251202-v1:0": {input_per_1m: 1.375, output_per_1m: 11, cache_read_per_1m: 0.34375, cache_write_per_1m: 0, input_audio_per_1m: 1.375, input_image_per_1m: 1.375}
      "eu.amazon.nova-lite-v1:0": {input_per_1m: 0.078, output_per_1m: 0.312, cache_read_per_1m: 0.0195, cache_write_per_1m: 0}
      "eu.amazon.nova-micro-v1:0": {input_per_1m: 0.046, output_per_1m: 0.184, cache_read_per_1m: 0.0115, cache_write_per_1m: 0}
      "eu.amazon.nova-pro-v1:0": {input_per_1m: 1.05, output_per_1m: 4.2, cache_read_per_1m: 0.2625, cache_write_per_1m: 0, tier_factors: {flex: 0.5, priority: 1.75}}
      eu.anthropic.claude-mythos-5-2: {input_per_1m: 8.8, output_per_1m: 44, cache_read_per_1m: 0.22, cache_write_per_1m: 11, cache_write_1h_per_1m: 17.6, fees_per_use: {web_search: 0.01}}
      eu.deepseek.v3.2: {input_per_1m: 0.74, output_per_1m: 2.22, tier_factors: {flex: 0.5, priority: 1.75}}
      global.amazon.ergo-1.0: {input_per_1m: 1, output_per_1m: 3, cache_read_per_1m: 0.03, cache_write_per_1m: 1.25}
      global.moonshotai.kimi-k3: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, tier_factors: {flex: 0.5, priority: 1.75}}
      global.moonshotai.kimi-k3.1: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, cache_write_per_1m: 5, tier_factors: {flex: 0.5, priority: 1.75}}
      global.openai.gpt-5.4: {input_per_1m: 2.5, output_per_1m: 15, cache_read_per_1m: 0.25, long_context: {above_tokens: 272000, input_per_1m: 5, output_per_1m: 22.5, cache_read_per_1m: 0.5}}
      global.openai.gpt-5.5: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, long_context: {above_tokens: 272000, input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1}}
      global.openai.gpt-5.6-cyber: {input_per_1m: 12.5, output_per_1m: 75, cache_read_per_1m: 1.25, cache_write_per_1m: 15.625}
      global.openai.gpt-5.6-luna: {input_per_1m: 0.2, output_per_1m: 1.2, cache_read_per_1m: 0.02, cache_write_per_1m: 0.25, long_context: {above_tokens: 272000, input_per_1m: 0.4, output_per_1m: 1.8, cache_read_per_1m: 0.04, cache_write_per_1m: 0.5}}
      global.openai.gpt-5.6-sol: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, long_context: {above_tokens: 272000, input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1, cache_write_per_1m: 12.5}}
      global.openai.gpt-5.6-terra: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4, cache_write_per_1m: 5}}
      global.openai.gpt-6-astra: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5, long_context: {above_tokens: 272000, input_per_1m: 20, output_per_1m: 75, cache_read_per_1m: 2, cache_write_per_1m: 25}, tier_factors: {ultrafast: 6}}
      global.openai.gpt-6-cyber: {input_per_1m: 20, output_per_1m: 100, cache_read_per_1m: 2, cache_write_per_1m: 25, long_context: {above_tokens: 272000, input_per_1m: 40, output_per_1m: 150, cache_read_per_1m: 4, cache_write_per_1m: 50}}
      global.openai.gpt-6.1-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.2, cache_write_per_1m: 5}, tier_factors: {ultrafast: 6}}
      global.openai.gpt-6.1-terra: {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.05, cache_write_per_1m: 1.25, long_context: {above_tokens: 272000, input_per_1m: 2, output_per_1m: 7.5, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5}}
      global.openai.gpt-6.3-astra: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.4, cache_write_per_1m: 10, long_context: {above_tokens: 272000, input_per_1m: 16, output_per_1m: 60, cache_read_per_1m: 0.8, cache_write_per_1m: 20}}
      global.openai.gpt-daybreak-blue-5.6-sol: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.4, cache_write_per_1m: 5, long_context: {above_tokens: 272000, input_per_1m: 8, output_per_1m: 30, cache_read_per_1m: 0.8, cache_write_per_1m: 10}}
      global.openai.gpt-daybreak-blue-6-luna: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.01, cache_write_per_1m: 0.125, long_context: {above_tokens: 272000, input_per_1m: 0.2, output_per_1m: 0.75, cache_read_per_1m: 0.02, cache_write_per_1m: 0.25}}
      global.openai.gpt-daybreak-blue-6-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.4, cache_write_per_1m: 5}}
      global.xai.grok-4.6: {input_per_1m: 2, output_per_1m: 6, cache_read_per_1m: 0.5, tier_factors: {flex: 0.5, priority: 1.75}}
      global.xai.grok-4.7: {input_per_1m: 2, output_per_1m: 6, cache_read_per_1m: 0.5, tier_factors: {flex: 0.5, priority: 1.75}}
      global.zai.glm-5.3: {input_per_1m: 1.68, output_per_1m: 5.28, cache_read_per_1m: 0.312, cache_write_per_1m: 2.1, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      global.zai.glm-5.4: {input_per_1m: 1.4, output_per_1m: 4.4, cache_read_per_1m: 0.26, cache_write_per_1m: 1.75, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      google.gemma-3-12b-it: {input_per_1m: 0.09, output_per_1m: 0.29, tiers: {batch: {input_per_1m: 0.05, output_per_1m: 0.15}, flex: {input_per_1m: 0.05, output_per_1m: 0.15}, priority: {input_per_1m: 0.16, output_per_1m: 0.51}}}
      google.gemma-3-27b-it: {input_per_1m: 0.23, output_per_1m: 0.38, tiers: {batch: {input_per_1m: 0.12, output_per_1m: 0.19}, flex: {input_per_1m: 0.12, output_per_1m: 0.19}, priority: {input_per_1m: 0.4, output_per_1m: 0.67}}}
      google.gemma-3-4b-it: {input_per_1m: 0.04, output_per_1m: 0.08, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      in.anthropic.claude-opus-5: {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11}
      in.anthropic.claude-sonnet-5: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.22, cache_write_per_1m: 2.75, cache_write_1h_per_1m: 4.4}
      "jp.amazon.nova-2-lite-v1:0": {input_per_1m: 0.396, output_per_1m: 3.311, cache_read_per_1m: 0.099, cache_write_per_1m: 0, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "meta.llama3-1-70b-instruct-v1:0": {input_per_1m: 0.72, output_per_1m: 0.72, tier_factors: {batch: 0.5}}
      "meta.llama3-1-8b-instruct-v1:0": {input_per_1m: 0.22, output_per_1m: 0.22, tier_factors: {batch: 0.5}}
      "meta.llama3-3-70b-instruct-v1:0": {input_per_1m: 0.72, output_per_1m: 0.72, tier_factors: {batch: 0.5}}
      "meta.llama3-70b-instruct-v1:0": {input_per_1m: 2.65, output_per_1m: 3.5}
      "meta.llama3-8b-instruct-v1:0": {input_per_1m: 0.3, output_per_1m: 0.6}
      "meta.llama4-maverick-17b-instruct-v1:0": {input_per_1m: 0.24, output_per_1m: 0.97, tier_factors: {batch: 0.5}}
      "meta.llama4-scout-17b-instruct-v1:0": {input_per_1m: 0.17, output_per_1m: 0.66, tier_factors: {batch: 0.5}}
      minimax.minimax-m2: {input_per_1m: 0.3, output_per_1m: 1.2, tier_factors: {batch: 0.5, flex: 0.5}, tiers: {priority: {input_per_1m: 0.52, output_per_1m: 2.1}}}
      minimax.minimax-m2.1: {input_per_1m: 0.3, output_per_1m: 1.2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      minimax.minimax-m2.5: {input_per_1m: 0.3, output_per_1m: 1.2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      mistral.devstral-2-123b: {input_per_1m: 0.4, output_per_1m: 2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      mistral.magistral-small-2509: {input_per_1m: 0.5, output_per_1m: 1.5, tier_factors: {batch: 0.5, flex: 0.5}, tiers: {priority: {input_per_1m: 0.88, output_per_1m: 2.63}}}
      mistral.ministral-3-14b-instruct: {input_per_1m: 0.2, output_per_1m: 0.2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      mistral.ministral-3-3b-instruct: {input_per_1m: 0.1, output_per_1m: 0.1, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.7}}
      mistral.ministral-3-8b-instruct: {input_per_1m: 0.15, output_per_1m: 0.15, tiers: {batch: {input_per_1m: 0.07, output_per_1m: 0.07}, flex: {input_per_1m: 0.07, output_per_1m: 0.07}, priority: {input_per_1m: 0.26, output_per_1m: 0.26}}}
      "mistral.mistral-7b-instruct-v0:2": {input_per_1m: 0.15, output_per_1m: 0.2}
      "mistral.mistral-large-2402-v1:0": {input_per_1m: 4, output_per_1m: 12}
      "mistral.mistral-large-2407-v1:0": {input_per_1m: 2, output_per_1m: 6}
      mistral.mistral-large-3-675b-instruct: {input_per_1m: 0.5, output_per_1m: 1.5, tier_factors: {batch: 0.5, flex: 0.5}, tiers: {priority: {input_per_1m: 0.88, output_per_1m: 2.63}}}
      "mistral.mistral-small-2402-v1:0": {input_per_1m: 1, output_per_1m: 3, tier_factors: {batch: 0.5}}
      "mistral.mixtral-8x7b-instruct-v0:1": {input_per_1m: 0.45, output_per_1m: 0.7}
      "mistral.pixtral-large-2502-v1:0": {input_per_1m: 2, output_per_1m: 6}
      mistral.voxtral-mini-3b-2507: {input_per_1m: 0.04, output_per_1m: 0.04, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      mistral.voxtral-small-24b-2507: {input_per_1m: 0.1, output_per_1m: 0.3, tier_factors: {batch: 0.5, flex: 0.5}, tiers: {priority: {input_per_1m: 0.17, output_per_1m: 0.52}}}
      moonshot.kimi-k2-thinking: {input_per_1m: 0.6, output_per_1m: 2.5, tier_factors: {batch: 0.5, flex: 0.5}, tiers: {priority: {input_per_1m: 1.05, output_per_1m: 4.38}}}
      moonshotai.kimi-k2-thinking: {input_per_1m: 0.6, output_per_1m: 2.5, tier_factors: {flex: 0.5}, tiers: {priority: {input_per_1m: 1.05, output_per_1m: 4.38}}}
      moonshotai.kimi-k2.5: {input_per_1m: 0.6, output_per_1m: 3, tier_factors: {flex: 0.5, priority: 1.75}}
      moonshotai.kimi-k3: {input_per_1m: 3.3, output_per_1m: 16.5, cache_read_per_1m: 0.33, cache_write_per_1m: 4.125, tier_factors: {flex: 0.5, priority: 1.75}}
      moonshotai.kimi-k3.1: {input_per_1m: 4.4, output_per_1m: 22, cache_read_per_1m: 0.22, cache_write_per_1m: 5.5, tier_factors: {flex: 0.5, priority: 1.75}}
      nvidia.nemotron-nano-12b-v2: {input_per_1m: 0.2, output_per_1m: 0.6, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      nvidia.nemotron-nano-3-30b: {input_per_1m: 0.06, output_per_1m: 0.24, tier_factors: {batch: 0.5, flex: 0.5}, tiers: {priority: {input_per_1m: 0.11, output_per_1m: 0.42}}}
      nvidia.nemotron-nano-9b-v2: {input_per_1m: 0.06, output_per_1m: 0.23, tiers: {batch: {input_per_1m: 0.03, output_per_1m: 0.12}, flex: {input_per_1m: 0.03, output_per_1m: 0.12}, priority: {input_per_1m: 0.11, output_per_1m: 0.4}}}
      nvidia.nemotron-super-3-120b: {input_per_1m: 0.15, output_per_1m: 0.65, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      openai.gpt-6-luna: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.01, cache_write_per_1m: 0.125, long_context: {above_tokens: 272000, input_per_1m: 0.2, output_per_1m: 0.75, cache_read_per_1m: 0.02, cache_write_per_1m: 0.25}}
      openai.gpt-6-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.4, cache_write_per_1m: 5}}
      openai.gpt-6.2-astra: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.4, cache_write_per_1m: 10, long_context: {above_tokens: 272000, input_per_1m: 16, output_per_1m: 60, cache_read_per_1m: 0.8, cache_write_per_1m: 20}, tier_factors: {ultrafast: 3}}
      openai.gpt-6.2-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.2, cache_write_per_1m: 5}}
      "openai.gpt-oss-120b-1:0": {input_per_1m: 0.15, output_per_1m: 0.6, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "openai.gpt-oss-20b-1:0": {input_per_1m: 0.07, output_per_1m: 0.3, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      openai.gpt-oss-safeguard-120b: {input_per_1m: 0.15, output_per_1m: 0.6, tiers: {batch: {input_per_1m: 0.07, output_per_1m: 0.3}, flex: {input_per_1m: 0.07, output_per_1m: 0.3}, priority: {input_per_1m: 0.26, output_per_1m: 1.05}}}
      openai.gpt-oss-safeguard-20b: {input_per_1m: 0.07, output_per_1m: 0.2, tiers: {batch: {input_per_1m: 0.03, output_per_1m: 0.1}, flex: {input_per_1m: 0.03, output_per_1m: 0.1}, priority: {input_per_1m: 0.12, output_per_1m: 0.35}}}
      "qwen.qwen3-235b-a22b-2507-v1:0": {input_per_1m: 0.22, output_per_1m: 0.88, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "qwen.qwen3-32b-v1:0": {input_per_1m: 0.15, output_per_1m: 0.6, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "qwen.qwen3-coder-30b-a3b-v1:0": {input_per_1m: 0.15, output_per_1m: 0.6, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "qwen.qwen3-coder-480b-a35b-v1:0": {input_per_1m: 0.45, output_per_1m: 1.8, tier_factors: {flex: 0.5, priority: 1.75}}
      qwen.qwen3-coder-next: {input_per_1m: 0.5, output_per_1m: 1.2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      qwen.qwen3-next-80b-a3b: {input_per_1m: 0.14, output_per_1m: 1.2, tier_factors: {flex: 0.5}, tiers: {priority: {input_per_1m: 0.26, output_per_1m: 2.1}}}
      qwen.qwen3-vl-235b-a22b: {input_per_1m: 0.53, output_per_1m: 2.66, tiers: {batch: {input_per_1m: 0.26, output_per_1m: 1.33}, flex: {input_per_1m: 0.26, output_per_1m: 1.33}, priority: {input_per_1m: 0.93, output_per_1m: 4.66}}}
      "stability.sd3-5-large-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.08}}
      "stability.sd3-large-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.08}}
      "stability.stable-conservative-upscale-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.4}}
      "stability.stable-creative-upscale-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.6}}
      "stability.stable-fast-upscale-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.03}}
      "stability.stable-image-control-sketch-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.07}}
      "stability.stable-image-control-structure-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.07}}
      "stability.stable-image-core-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.04}}
      "stability.stable-image-core-v1:1": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.04}}
      "stability.stable-image-erase-object-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.07}}
      "stability.stable-image-inpaint-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.07}}
      "stability.stable-image-remove-background-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.07}}
      "stability.stable-image-search-recolor-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.07}}
      "stability.stable-image-search-replace-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.07}}
      "stability.stable-image-style-guide-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.07}}
      "stability.stable-image-ultra-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.14}}
      "stability.stable-image-ultra-v1:1": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.14}}
      "stability.stable-outpaint-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.06}}
      "stability.stable-style-transfer-v1:0": {input_per_1m: 0, output_per_1m: 0, fees_per_use: {image_generation: 0.08}}
      us-gov.anthropic.claude-fable-5-1: {input_per_1m: 12, output_per_1m: 60, cache_read_per_1m: 0.3, cache_write_per_1m: 15, cache_write_1h_per_1m: 24}
      us-gov.anthropic.claude-fable-5-2: {input_per_1m: 9.6, output_per_1m: 48, cache_read_per_1m: 0.24, cache_write_per_1m: 12, cache_write_1h_per_1m: 19.2}
      us-gov.anthropic.claude-haiku-5-5: {input_per_1m: 0.12, output_per_1m: 0.6, cache_read_per_1m: 0.012, cache_write_per_1m: 0.15, cache_write_1h_per_1m: 0.24, long_context: {above_tokens: 100000, input_per_1m: 0.6, output_per_1m: 3, cache_read_per_1m: 0.06, cache_write_per_1m: 0.75, cache_write_1h_per_1m: 1.2}}
      us-gov.anthropic.claude-mythos-5-2: {input_per_1m: 9.6, output_per_1m: 48, cache_read_per_1m: 0.24, cache_write_per_1m: 12, cache_write_1h_per_1m: 19.2}
      us-gov.anthropic.claude-opus-4-8: {input_per_1m: 6, output_per_1m: 30, cache_read_per_1m: 0.6, cache_write_per_1m: 7.5, cache_write_1h_per_1m: 12}
      us-gov.anthropic.claude-opus-5: {input_per_1m: 6, output_per_1m: 30, cache_read_per_1m: 0.6, cache_write_per_1m: 7.5, cache_write_1h_per_1m: 12, tier_factors: {batch: 0.5}}
      us-gov.anthropic.claude-opus-5-5: {input_per_1m: 4.8, output_per_1m: 24, cache_read_per_1m: 0.24, cache_write_per_1m: 6, cache_write_1h_per_1m: 9.6}
      "us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0": {input_per_1m: 3.6, output_per_1m: 18, cache_read_per_1m: 0.36, cache_write_per_1m: 4.5, cache_write_1h_per_1m: 7.2, long_context: {above_tokens: 200000, input_per_1m: 7.2, output_per_1m: 27, cache_read_per_1m: 0.72, cache_write_per_1m: 9, cache_write_1h_per_1m: 14.4}, tier_factors: {batch: 0.5}}
      us-gov.anthropic.claude-sonnet-5: {input_per_1m: 2.4, output_per_1m: 12, cache_read_per_1m: 0.24, cache_write_per_1m: 3, cache_write_1h_per_1m: 4.8}
      us-gov.anthropic.claude-sonnet-5-5: {input_per_1m: 2.4, output_per_1m: 12, cache_read_per_1m: 0.12, cache_write_per_1m: 3, cache_write_1h_per_1m: 4.8}
      us-gov.nvidia.nemotron-nano-12b-v2: {input_per_1m: 0.24, output_per_1m: 0.72, tier_factors: {flex: 0.5, priority: 1.75}}
      us-gov.nvidia.nemotron-nano-3-30b: {input_per_1m: 0.072, output_per_1m: 0.288, tier_factors: {flex: 0.5}, tiers: {priority: {input_per_1m: 0.132, output_per_1m: 0.504}}}
      us-gov.nvidia.nemotron-nano-9b-v2: {input_per_1m: 0.072, output_per_1m: 0.276, tiers: {flex: {input_per_1m: 0.036, output_per_1m: 0.144}, priority: {input_per_1m: 0.132, output_per_1m: 0.48}}}
      us-gov.nvidia.nemotron-super-3-120b: {input_per_1m: 0.18, output_per_1m: 0.78, tier_factors: {flex: 0.5, priority: 1.75}}
      us-gov.openai.gpt-5.4: {input_per_1m: 3.375, output_per_1m: 20.25, cache_read_per_1m: 0.3375}
      us-gov.openai.gpt-5.6-cyber: {input_per_1m: 16.875, output_per_1m: 101.25, cache_read_per_1m: 1.6875, cache_write_per_1m: 21.09375}
      us-gov.openai.gpt-5.6-luna: {input_per_1m: 0.27, output_per_1m: 1.62, cache_read_per_1m: 0.027, cache_write_per_1m: 0.3375, long_context: {above_tokens: 272000, input_per_1m: 0.54, output_per_1m: 2.43, cache_read_per_1m: 0.054, cache_write_per_1m: 0.675}}
      us-gov.openai.gpt-5.6-terra: {input_per_1m: 2.7, output_per_1m: 16.2, cache_read_per_1m: 0.27, cache_write_per_1m: 3.375, long_context: {above_tokens: 272000, input_per_1m: 5.4, output_per_1m: 24.3, cache_read_per_1m: 0.54, cache_write_per_1m: 6.75}}
      "us-gov.openai.gpt-oss-120b-1:0": {input_per_1m: 0.18, output_per_1m: 0.72, tier_factors: {flex: 0.5, priority: 1.75}}
      "us-gov.openai.gpt-oss-20b-1:0": {input_per_1m: 0.084, output_per_1m: 0.36, tier_factors: {flex: 0.5, priority: 1.75}}
      us-gov.xai.grok-4.6: {input_per_1m: 2.64, output_per_1m: 7.92, cache_read_per_1m: 0.66, tier_factors: {flex: 0.5, priority: 1.75}}
      us-gov.xai.grok-4.7: {input_per_1m: 2.64, output_per_1m: 7.92, cache_read_per_1m: 0.66, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      us.amazon.ergo-1.0: {input_per_1m: 1.1, output_per_1m: 3.3, cache_read_per_1m: 0.033, cache_write_per_1m: 1.375}
      "us.amazon.nova-2-lite-v1:0": {input_per_1m: 0.33, output_per_1m: 2.75, cache_read_per_1m: 0.0825, cache_write_per_1m: 0, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "us.amazon.nova-2-pro-preview-20251202-v1:0": {input_per_1m: 1.375, output_per_1m: 11, cache_read_per_1m: 0.34375, cache_write_per_1m: 0, input_audio_per_1m: 1.375, input_image_per_1m: 1.375, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      us.anthropic.claude-fable-5: {input_per_1m: 11, output_per_1m: 55, cache_read_per_1m: 1.1, cache_write_per_1m: 13.75, cache_write_1h_per_1m: 22, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-fable-5-1: {input_per_1m: 11, output_per_1m: 55, cache_read_per_1m: 0.275, cache_write_per_1m: 13.75, cache_write_1h_per_1m: 22, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-fable-5-2: {input_per_1m: 8.8, output_per_1m: 44, cache_read_per_1m: 0.22, cache_write_per_1m: 11, cache_write_1h_per_1m: 17.6, fees_per_use: {web_search: 0.01}}
      "us.anthropic.claude-haiku-4-5-20251001-v1:0": {input_per_1m: 1.1, output_per_1m: 5.5, cache_read_per_1m: 0.11, cache_write_per_1m: 1.375, cache_write_1h_per_1m: 2.2, tier_factors: {batch: 0.5}}
      us.anthropic.claude-haiku-5-5: {input_per_1m: 0.11, output_per_1m: 0.55, cache_read_per_1m: 0.011, cache_write_per_1m: 0.1375, cache_write_1h_per_1m: 0.22, long_context: {above_tokens: 100000, input_per_1m: 0.55, output_per_1m: 2.75, cache_read_per_1m: 0.055, cache_write_per_1m: 0.6875, cache_write_1h_per_1m: 1.1}, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-mythos-5: {input_per_1m: 11, output_per_1m: 55, cache_read_per_1m: 1.1, cache_write_per_1m: 13.75, cache_write_1h_per_1m: 22}
      us.anthropic.claude-mythos-5-1: {input_per_1m: 11, output_per_1m: 55, cache_read_per_1m: 0.275, cache_write_per_1m: 13.75, cache_write_1h_per_1m: 22}
      us.anthropic.claude-mythos-5-2: {input_per_1m: 8.8, output_per_1m: 44, cache_read_per_1m: 0.22, cache_write_per_1m: 11, cache_write_1h_per_1m: 17.6}
      "us.anthropic.claude-opus-4-5-20251101-v1:0": {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-opus-4-6-v1: {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-opus-4-7: {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-opus-4-8: {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-opus-5: {input_per_1m: 5.5, output_per_1m: 27.5, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, cache_write_1h_per_1m: 11, tier_factors: {batch: 0.5}, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-opus-5-5: {input_per_1m: 4.4, output_per_1m: 22, cache_read_per_1m: 0.22, cache_write_per_1m: 5.5, cache_write_1h_per_1m: 8.8, fees_per_use: {web_search: 0.01}}
      "us.anthropic.claude-sonnet-4-5-20250929-v1:0": {input_per_1m: 3.3, output_per_1m: 16.5, cache_read_per_1m: 0.33, cache_write_per_1m: 4.125, cache_write_1h_per_1m: 6.6, long_context: {above_tokens: 200000, input_per_1m: 6.6, output_per_1m: 24.75, cache_read_per_1m: 0.66, cache_write_per_1m: 8.25, cache_write_1h_per_1m: 13.2}, tier_factors: {batch: 0.5}, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-sonnet-4-6: {input_per_1m: 3.3, output_per_1m: 16.5, cache_read_per_1m: 0.33, cache_write_per_1m: 4.125, cache_write_1h_per_1m: 6.6, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-sonnet-5: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.22, cache_write_per_1m: 2.75, cache_write_1h_per_1m: 4.4, fees_per_use: {web_search: 0.01}}
      us.anthropic.claude-sonnet-5-5: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.11, cache_write_per_1m: 2.75, cache_write_1h_per_1m: 4.4, fees_per_use: {web_search: 0.01}}
      us.openai.gpt-5.4: {input_per_1m: 2.75, output_per_1m: 16.5, cache_read_per_1m: 0.275, long_context: {above_tokens: 272000, input_per_1m: 5.5, output_per_1m: 24.75, cache_read_per_1m: 0.55}}
      us.openai.gpt-5.5: {input_per_1m: 5.5, output_per_1m: 33, cache_read_per_1m: 0.55, long_context: {above_tokens: 272000, input_per_1m: 11, output_per_1m: 49.5, cache_read_per_1m: 1.1}}
      us.openai.gpt-5.6-cyber: {input_per_1m: 13.75, output_per_1m: 82.5, cache_read_per_1m: 1.375, cache_write_per_1m: 17.1875}
      us.openai.gpt-5.6-luna: {input_per_1m: 0.22, output_per_1m: 1.32, cache_read_per_1m: 0.022, cache_write_per_1m: 0.275, long_context: {above_tokens: 272000, input_per_1m: 0.44, output_per_1m: 1.98, cache_read_per_1m: 0.044, cache_write_per_1m: 0.55}}
      us.openai.gpt-5.6-sol: {input_per_1m: 5.5, output_per_1m: 33, cache_read_per_1m: 0.55, cache_write_per_1m: 6.875, long_context: {above_tokens: 272000, input_per_1m: 11, output_per_1m: 49.5, cache_read_per_1m: 1.1, cache_write_per_1m: 13.75}}
      us.openai.gpt-5.6-terra: {input_per_1m: 2.2, output_per_1m: 13.2, cache_read_per_1m: 0.22, cache_write_per_1m: 2.75, long_context: {above_tokens: 272000, input_per_1m: 4.4, output_per_1m: 19.8, cache_read_per_1m: 0.44, cache_write_per_1m: 5.5}}
      us.openai.gpt-6-astra: {input_per_1m: 11, output_per_1m: 55, cache_read_per_1m: 1.1, cache_write_per_1m: 13.75, long_context: {above_tokens: 272000, input_per_1m: 22, output_per_1m: 82.5, cache_read_per_1m: 2.2, cache_write_per_1m: 27.5}, tier_factors: {ultrafast: 6}}
      us.openai.gpt-6-cyber: {input_per_1m: 22, output_per_1m: 110, cache_read_per_1m: 2.2, cache_write_per_1m: 27.5, long_context: {above_tokens: 272000, input_per_1m: 44, output_per_1m: 165, cache_read_per_1m: 4.4, cache_write_per_1m: 55}}
      us.openai.gpt-6-luna: {input_per_1m: 0.11, output_per_1m: 0.55, cache_read_per_1m: 0.011, cache_write_per_1m: 0.1375, long_context: {above_tokens: 272000, input_per_1m: 0.22, output_per_1m: 0.825, cache_read_per_1m: 0.022, cache_write_per_1m: 0.275}}
      us.openai.gpt-6-sol: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.22, cache_write_per_1m: 2.75, long_context: {above_tokens: 272000, input_per_1m: 4.4, output_per_1m: 16.5, cache_read_per_1m: 0.44, cache_write_per_1m: 5.5}}
      us.openai.gpt-6.1-sol: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.11, cache_write_per_1m: 2.75, long_context: {above_tokens: 272000, input_per_1m: 4.4, output_per_1m: 16.5, cache_read_per_1m: 0.22, cache_write_per_1m: 5.5}, tier_factors: {ultrafast: 6}}
      us.openai.gpt-6.1-terra: {input_per_1m: 1.1, output_per_1m: 5.5, cache_read_per_1m: 0.055, cache_write_per_1m: 1.375, long_context: {above_tokens: 272000, input_per_1m: 2.2, output_per_1m: 8.25, cache_read_per_1m: 0.11, cache_write_per_1m: 2.75}}
      us.openai.gpt-6.2-astra: {input_per_1m: 8.8, output_per_1m: 44, cache_read_per_1m: 0.44, cache_write_per_1m: 11, long_context: {above_tokens: 272000, input_per_1m: 17.6, output_per_1m: 66, cache_read_per_1m: 0.88, cache_write_per_1m: 22}, tier_factors: {ultrafast: 3}}
      us.openai.gpt-6.2-sol: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.11, cache_write_per_1m: 2.75, long_context: {above_tokens: 272000, input_per_1m: 4.4, output_per_1m: 16.5, cache_read_per_1m: 0.22, cache_write_per_1m: 5.5}}
      us.openai.gpt-6.3-astra: {input_per_1m: 8.8, output_per_1m: 44, cache_read_per_1m: 0.44, cache_write_per_1m: 11, long_context: {above_tokens: 272000, input_per_1m: 17.6, output_per_1m: 66, cache_read_per_1m: 0.88, cache_write_per_1m: 22}}
      us.openai.gpt-daybreak-blue-5.6-sol: {input_per_1m: 4.4, output_per_1m: 22, cache_read_per_1m: 0.44, cache_write_per_1m: 5.5, long_context: {above_tokens: 272000, input_per_1m: 8.8, output_per_1m: 33, cache_read_per_1m: 0.88, cache_write_per_1m: 11}}
      us.openai.gpt-daybreak-blue-6-luna: {input_per_1m: 0.11, output_per_1m: 0.55, cache_read_per_1m: 0.011, cache_write_per_1m: 0.1375, long_context: {above_tokens: 272000, input_per_1m: 0.22, output_per_1m: 0.825, cache_read_per_1m: 0.022, cache_write_per_1m: 0.275}}
      us.openai.gpt-daybreak-blue-6-sol: {input_per_1m: 2.2, output_per_1m: 11, cache_read_per_1m: 0.22, cache_write_per_1m: 2.75, long_context: {above_tokens: 272000, input_per_1m: 4.4, output_per_1m: 16.5, cache_read_per_1m: 0.44, cache_write_per_1m: 5.5}}
      us.xai.grok-4.6: {input_per_1m: 2.2, output_per_1m: 6.6, cache_read_per_1m: 0.55, tier_factors: {flex: 0.5, priority: 1.75}}
      us.xai.grok-4.7: {input_per_1m: 2.2, output_per_1m: 6.6, cache_read_per_1m: 0.55, tier_factors: {flex: 0.5, priority: 1.75}}
      us.zai.glm-5.3: {input_per_1m: 1.848, output_per_1m: 5.808, cache_read_per_1m: 0.3432, cache_write_per_1m: 2.31, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      us.zai.glm-5.4: {input_per_1m: 1.54, output_per_1m: 4.84, cache_read_per_1m: 0.286, cache_write_per_1m: 1.925, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      writer.palmyra-vision-7b: {input_per_1m: 0.15, output_per_1m: 0.6, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      "writer.palmyra-x4-v1:0": {input_per_1m: 2.5, output_per_1m: 10}
      "writer.palmyra-x5-v1:0": {input_per_1m: 0.6, output_per_1m: 6}
      zai.glm-4.7: {input_per_1m: 0.6, output_per_1m: 2.2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      zai.glm-4.7-flash: {input_per_1m: 0.07, output_per_1m: 0.4, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      zai.glm-5: {input_per_1m: 1, output_per_1m: 3.2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
  vertex:
    fees_per_use: {web_search: 0.014, google_maps: 0.014, cache_storage: 0.0045}
    models:
      claude-fable-5: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-fable-5-1: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 0.25, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-fable-5-2: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.2, cache_write_per_1m: 10, cache_write_1h_per_1m: 16, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-haiku-4-5: {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.1, cache_write_per_1m: 1.25, cache_write_1h_per_1m: 2, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-haiku-5-5: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.01, cache_write_per_1m: 0.125, cache_write_1h_per_1m: 0.2, long_context: {above_tokens: 100000, input_per_1m: 0.5, output_per_1m: 2.5, cache_read_per_1m: 0.05, cache_write_per_1m: 0.625, cache_write_1h_per_1m: 1}, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-mythos-5-2: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.2, cache_write_per_1m: 10, cache_write_1h_per_1m: 16, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-opus-4-5: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-opus-4-6: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-opus-4-7: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-opus-4-8: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-opus-5: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-opus-5-5: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, cache_write_per_1m: 5, cache_write_1h_per_1m: 8, tiers: {batch: {input_per_1m: 2.5, output_per_1m: 12.5, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, cache_write_1h_per_1m: 5}}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-sonnet-4-5: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, cache_write_1h_per_1m: 6, long_context: {above_tokens: 200000, input_per_1m: 6, output_per_1m: 22.5, cache_read_per_1m: 0.6, cache_write_per_1m: 7.5, cache_write_1h_per_1m: 12}, tiers: {batch: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15, cache_write_per_1m: 1.88, cache_write_1h_per_1m: 3, long_context: {above_tokens: 200000, input_per_1m: 3, output_per_1m: 11.25, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, cache_write_1h_per_1m: 6}}}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-sonnet-4-6: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, cache_write_1h_per_1m: 6, tiers: {batch: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15, cache_write_per_1m: 1.88, cache_write_1h_per_1m: 3}}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-sonnet-5: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5, cache_write_1h_per_1m: 4, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      claude-sonnet-5-5: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, cache_write_1h_per_1m: 4, tier_factors: {batch: 0.5}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.01}}
      deep-research-preview-04-2026: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, fees_per_use: {web_search: 0.014}}
      deep-research-pro-preview-12-2025: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, output_image_per_1m: 120, tier_factors: {batch: 0.5}}
      deepseek-ai/deepseek-v4.1-flash-1017-maas: {input_per_1m: 0.3, output_per_1m: 1.2, cache_read_per_1m: 0.006}
      deepseek-ai/deepseek-v4.1-flash-maas: {input_per_1m: 0.3, output_per_1m: 1.2, cache_read_per_1m: 0.03}
      gemini-2.5-computer-use-preview-10-2025: {input_per_1m: 1.25, output_per_1m: 10, long_context: {above_tokens: 200000, input_per_1m: 2.5, output_per_1m: 15}}
      gemini-2.5-flash: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03, input_audio_per_1m: 1, cache_read_audio_per_1m: 0.1, tier_factors: {batch: 0.5, priority: 1.8}, tiers: {flex: {input_per_1m: 0.15, output_per_1m: 1.25, cache_read_per_1m: 0.03, input_audio_per_1m: 0.5, cache_read_audio_per_1m: 0.05}}, fees_per_reply: {web_search: 0.035, google_maps: 0.025}}
      gemini-2.5-flash-image: {input_per_1m: 0.3, output_per_1m: 2.5, output_image_per_1m: 30, tier_factors: {batch: 0.5, flex: 0.5}}
      gemini-2.5-flash-lite: {input_per_1m: 0.1, output_per_1m: 0.4, cache_read_per_1m: 0.01, input_audio_per_1m: 0.3, cache_read_audio_per_1m: 0.03, tier_factors: {priority: 1.8}, tiers: {batch: {input_per_1m: 0.05, output_per_1m: 0.2, cache_read_per_1m: 0.005, input_audio_per_1m: 0.05, cache_read_audio_per_1m: 0.015}, flex: {input_per_1m: 0.05, output_per_1m: 0.2, cache_read_per_1m: 0.01, input_audio_per_1m: 0.05, cache_read_audio_per_1m: 0.015}}, fees_per_reply: {web_search: 0.035, google_maps: 0.025}}
      gemini-2.5-flash-lite-preview-09-2025: {input_per_1m: 0.1, output_per_1m: 0.4, cache_read_per_1m: 0.01, input_audio_per_1m: 0.3, fees_per_reply: {web_search: 0.035, google_maps: 0.025}}
      gemini-2.5-flash-preview-09-2025: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03, input_audio_per_1m: 1, fees_per_reply: {web_search: 0.035, google_maps: 0.025}}
      gemini-2.5-flash-preview-tts: {input_per_1m: 0.5, output_per_1m: 10, output_audio_per_1m: 10, tier_factors: {batch: 0.5}}
      gemini-2.5-flash-tts: {input_per_1m: 0.5, output_per_1m: 10, output_audio_per_1m: 10, tier_factors: {batch: 0.5}}
      gemini-2.5-pro: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125, long_context: {above_tokens: 200000, input_per_1m: 2.5, output_per_1m: 15, cache_read_per_1m: 0.25}, tier_factors: {batch: 0.5, priority: 1.8}, tiers: {flex: {input_per_1m: 0.625, output_per_1m: 5, cache_read_per_1m: 0.125, long_context: {above_tokens: 200000, input_per_1m: 1.25, output_per_1m: 7.5, cache_read_per_1m: 0.125}}}, fees_per_reply: {web_search: 0.035, google_maps: 0.025}}
      gemini-2.5-pro-preview-tts: {input_per_1m: 1, output_per_1m: 20, cache_read_per_1m: 0.125, input_audio_per_1m: 0.7, output_audio_per_1m: 20, tier_factors: {batch: 0.5}, fees_per_reply: {web_search: 0.035}}
      gemini-2.5-pro-tts: {input_per_1m: 1, output_per_1m: 20, output_audio_per_1m: 20, tier_factors: {batch: 0.5}}
      gemini-3-flash-preview: {input_per_1m: 0.5, output_per_1m: 3, cache_read_per_1m: 0.05, input_audio_per_1m: 1, cache_read_audio_per_1m: 0.1, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3-pro-image: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, output_image_per_1m: 120, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-3-pro-image-preview: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, output_image_per_1m: 120, tier_factors: {batch: 0.5, priority: 1.8}}
      gemini-3-pro-preview: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4}, tier_factors: {batch: 0.5, priority: 1.8}, fees_per_use: {web_search: 0.014}}
      gemini-3.1-flash-image: {input_per_1m: 0.5, output_per_1m: 3, cache_read_per_1m: 0.05, output_image_per_1m: 60, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, region_factors: {regional: 1.1}}
      gemini-3.1-flash-image-preview: {input_per_1m: 0.5, output_per_1m: 3, cache_read_per_1m: 0.05, output_image_per_1m: 60, tier_factors: {batch: 0.5}}
      gemini-3.1-flash-lite: {input_per_1m: 0.25, output_per_1m: 1.5, cache_read_per_1m: 0.025, input_audio_per_1m: 0.5, cache_read_audio_per_1m: 0.05, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.1-flash-lite-image: {input_per_1m: 0.25, output_per_1m: 1.5, cache_read_per_1m: 0.025, output_image_per_1m: 30, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-3.1-flash-lite-preview: {input_per_1m: 0.25, output_per_1m: 1.5, cache_read_per_1m: 0.025, input_audio_per_1m: 0.5, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.1-flash-tts-preview: {input_per_1m: 1, output_per_1m: 20, output_audio_per_1m: 20, tier_factors: {batch: 0.5}}
      gemini-3.1-pro-preview: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4}, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.1-pro-preview-customtools: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4}, tier_factors: {batch: 0.5, priority: 1.8}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.5-flash: {input_per_1m: 1.5, output_per_1m: 9, cache_read_per_1m: 0.15, input_audio_per_1m: 1.5, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.5-flash-lite: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.5-transcribe: {input_per_1m: 2, output_per_1m: 12, input_audio_per_1m: 2, fees_per_use: {audio_second: 0.00005}}
      gemini-3.5-transcribe-preview: {input_per_1m: 2, output_per_1m: 12, input_audio_per_1m: 2}
      gemini-3.6-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.7-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.8-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-3.8-flash-cyber: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014}}
      gemini-3.8-flash-lite-tts: {input_per_1m: 0.5, output_per_1m: 6, output_audio_per_1m: 6}
      gemini-3.8-flash-tts: {input_per_1m: 0.5, output_per_1m: 9, output_audio_per_1m: 9}
      gemini-4-argon: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, input_audio_per_1m: 4, tier_factors: {batch: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-4-argon-cyber-permissive: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, input_audio_per_1m: 4, tier_factors: {batch: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-4-carbon: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, input_audio_per_1m: 4, tier_factors: {batch: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-4-carbon-cyber-permissive: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, input_audio_per_1m: 4, tier_factors: {batch: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-4-hydrogen: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.075, input_audio_per_1m: 1.5, tier_factors: {batch: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-4-neon: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.15, input_audio_per_1m: 3, tier_factors: {batch: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-4-neon-cyber-permissive: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.15, input_audio_per_1m: 3, tier_factors: {batch: 0.5, priority: 1.8}, region_factors: {regional: 1.1}, fees_per_use: {web_search: 0.014, google_maps: 0.014}}
      gemini-embedding-001: {input_per_1m: 0.15, output_per_1m: 0, tier_factors: {batch: 0.8}}
      gemini-embedding-2: {input_per_1m: 0.2, output_per_1m: 0, input_audio_per_1m: 6.5, input_image_per_1m: 0.45, tier_factors: {batch: 0.5}}
      gemini-embedding-2-preview: {input_per_1m: 0.2, output_per_1m: 0, input_audio_per_1m: 6.5, input_image_per_1m: 0.45, tier_factors: {batch: 0.5}}
      gemini-nano-banana-2.1: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15, output_image_per_1m: 30, tier_factors: {batch: 0.5, priority: 1.8}, fees_per_use: {web_search: 0.014}}
      gemini-nano-banana-3: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15, output_image_per_1m: 30, tier_factors: {batch: 0.5, priority: 1.8}, fees_per_use: {web_search: 0.014}}
      gemini-omni-1.1-flash: {input_per_1m: 1.5, output_per_1m: 9}
      gemini-omni-1.1-flash-preview: {input_per_1m: 1.5, output_per_1m: 9}
      gemini-omni-1.2-flash: {input_per_1m: 1.5, output_per_1m: 9}
      gemini-robotics-er-1.5-preview: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0, input_audio_per_1m: 1}
      gemini-robotics-er-2-preview: {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.1, input_audio_per_1m: 1, fees_per_use: {web_search: 0.014}}
      google/gemma-4-26b-a4b-it-maas: {input_per_1m: 0.15, output_per_1m: 0.6, cache_read_per_1m: 0.015}
      meta/llama-3.1-405b-instruct-maas: {input_per_1m: 5, output_per_1m: 16}
      meta/llama-4-maverick-17b-128e-instruct-maas: {input_per_1m: 0.35, output_per_1m: 1.15, tier_factors: {batch: 0.5}}
      meta/llama-4-maverick-17b-16e-instruct-maas: {input_per_1m: 0.35, output_per_1m: 1.15, tier_factors: {batch: 0.5}}
      meta/llama-4-scout-17b-128e-instruct-maas: {input_per_1m: 0.25, output_per_1m: 0.7, tier_factors: {batch: 0.5}}
      meta/llama-4-scout-17b-16e-instruct-maas: {input_per_1m: 0.25, output_per_1m: 0.7, tier_factors: {batch: 0.5}}
      meta/muse-ember-1.0: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.004, long_context: {above_tokens: 200000, input_per_1m: 0.3, output_per_1m: 1.5, cache_read_per_1m: 0.012}}
      meta/muse-spark-1.3: {input_per_1m: 1.25, output_per_1m: 4.25, cache_read_per_1m: 0.15}
      meta/muse-wonder-1.0: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2}
      multimodalembedding: {input_per_1m: 0.8, output_per_1m: 0}
      openai/gpt-oss-120b-maas: {input_per_1m: 0.09, output_per_1m: 0.36, tier_factors: {batch: 0.5}}
      text-embedding-004: {input_per_1m: 0.1, output_per_1m: 0}
      text-embedding-005: {input_per_1m: 0.1, output_per_1m: 0}
      text-multilingual-embedding-002: {input_per_1m: 0.1, output_per_1m: 0}
      xai/grok-4.1-fast-non-reasoning: {input_per_1m: 0.2, output_per_1m: 0.5, cache_read_per_1m: 0.05}
      xai/grok-4.1-fast-reasoning: {input_per_1m: 0.2, output_per_1m: 0.5, cache_read_per_1m: 0.05}
      xai/grok-4.20-non-reasoning: {input_per_1m: 1.25, output_per_1m: 2.5, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2.5, output_per_1m: 5, cache_read_per_1m: 0.4}}
      xai/grok-4.20-reasoning: {input_per_1m: 1.25, output_per_1m: 2.5, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2.5, output_per_1m: 5, cache_read_per_1m: 0.4}}
      xai/grok-4.3: {input_per_1m: 1.25, output_per_1m: 2.5, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2.5, output_per_1m: 5, cache_read_per_1m: 0.4}}
      xai/grok-4.6: {input_per_1m: 2, output_per_1m: 6, cache_read_per_1m: 0.5, long_context: {above_tokens: 200000, input_per_1m: 4, output_per_1m: 12, cache_read_per_1m: 1}}
      xai/grok-4.7: {input_per_1m: 2, output_per_1m: 6, cache_read_per_1m: 0.5, long_context: {above_tokens: 200000, input_per_1m: 4, output_per_1m: 12, cache_read_per_1m: 1}}
      zai-org/glm-5.2-maas: {input_per_1m: 1.4, output_per_1m: 4.4, cache_read_per_1m: 0.14}
