# List prices in US dollars for a million tokens. A dated snapshot takes its model's price.
#
# The models' lines are what `talon prices import --dry-run` makes of the price map in LiteLLM 1.115.1,
# without experimental and most retired models. Some retired ones are so dear that they would set
# the price of every unknown model. A fee that most of a provider's models share stands once, above them.
#
# OpenAI's fee for `image_generation` applies only where a reply counts no tokens for its images. It is
# an assumption: the price of gpt-image-1's largest picture at its highest quality. Gemini's fee
# for `cache_storage` is one too: that of Gemini 2.5 Pro, the dearest that is known.
version: "2027-01-01"
providers:
  anthropic:
    fees_per_use: {web_search: 0.01}
    models:
      claude-fable-5: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-fable-5-1: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 0.25, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-fable-5-2: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.2, cache_write_per_1m: 10, cache_write_1h_per_1m: 16, tier_factors: {batch: 0.5, fast: 2}, region_factors: {us: 1.1}}
      claude-haiku-4-5: {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.1, cache_write_per_1m: 1.25, cache_write_1h_per_1m: 2, tier_factors: {batch: 0.5}}
      claude-haiku-5-5: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.01, cache_write_per_1m: 0.125, cache_write_1h_per_1m: 0.2, long_context: {above_tokens: 100000, input_per_1m: 0.5, output_per_1m: 2.5, cache_read_per_1m: 0.05, cache_write_per_1m: 0.625, cache_write_1h_per_1m: 1}, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-mythos-5: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-mythos-5-1: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 0.25, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-mythos-5-2: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.2, cache_write_per_1m: 10, cache_write_1h_per_1m: 16, tier_factors: {batch: 0.5, fast: 2}, region_factors: {us: 1.1}}
      claude-mythos-preview: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_1h_per_1m: 20, region_factors: {us: 1.1}}
      claude-opus-4-5: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}}
      claude-opus-4-6: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-opus-4-7: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-opus-4-8: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-opus-5: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_1h_per_1m: 10, tier_factors: {batch: 0.5, fast: 2}, region_factors: {us: 1.1}}
      claude-opus-5-5: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, cache_write_per_1m: 5, cache_write_1h_per_1m: 8, tier_factors: {batch: 0.5, fast: 2}, region_factors: {us: 1.1}}
      claude-sonnet-4-5: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, cache_write_1h_per_1m: 6, tier_factors: {batch: 0.5}}
      claude-sonnet-4-6: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75, cache_write_1h_per_1m: 6, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-sonnet-5: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5, cache_write_1h_per_1m: 4, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
      claude-sonnet-5-5: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, cache_write_1h_per_1m: 4, tier_factors: {batch: 0.5}, region_factors: {us: 1.1}}
  gemini:
    fees_per_use: {web_search: 0.014, google_maps: 0.014, cache_storage: 0.0045}
    models:
      deep-research-max-preview-04-2026: {input_per_1m: 2, output_per_1m: 12, tier_factors: {batch: 0.5}, fees_per_reply: {web_search: 0.035}}
      deep-research-preview-04-2026: {input_per_1m: 2, output_per_1m: 12, tier_factors: {batch: 0.5}, fees_per_reply: {web_search: 0.035}}
      gemini-2.5-flash: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03, input_audio_per_1m: 1, cache_read_audio_per_1m: 0.1, tier_factors: {priority: 1.8}, tiers: {batch: {input_per_1m: 0.15, output_per_1m: 1.25, cache_read_per_1m: 0.03, input_audio_per_1m: 0.5, cache_read_audio_per_1m: 0.1}, flex: {input_per_1m: 0.15, output_per_1m: 1.25, cache_read_per_1m: 0.03, input_audio_per_1m: 0.5, cache_read_audio_per_1m: 0.1}}, fees_per_reply: {web_search: 0.035, google_maps: 0.025}}
      gemini-2.5-flash-image: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03, input_audio_per_1m: 1, output_image_per_1m: 30, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}, fees_per_reply: {web_search: 0.035}}
      gemini-2.5-flash-lite: {input_per_1m: 0.1, output_per_1m: 0.4, cache_read_per_1m: 0.01, input_audio_per_1m: 0.3, cache_read_audio_per_1m: 0.03, tier_factors: {priority: 1.8}, tiers: {batch: {input_per_1m: 0.05, output_per_1m: 0.2, cache_read_per_1m: 0.01, input_audio_per_1m: 0.15, cache_read_audio_per_1m: 0.03}, flex: {input_per_1m: 0.05, output_per_1m: 0.2, cache_read_per_1m: 0.01, input_audio_per_1m: 0.15, cache_read_audio_per_1m: 0.03}}, fees_per_reply: {web_search: 0.035, google_maps: 0.025}}
      gemini-2.5-pro: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125, long_context: {above_tokens: 200000, input_per_1m: 2.5, output_per_1m: 15, cache_read_per_1m: 0.25}, tier_factors: {priority: 1.8}, tiers: {batch: {input_per_1m: 0.625, output_per_1m: 5, cache_read_per_1m: 0.125, long_context: {above_tokens: 200000, input_per_1m: 1.25, output_per_1m: 7.5, cache_read_per_1m: 0.25}}, flex: {input_per_1m: 0.625, output_per_1m: 5, cache_read_per_1m: 0.125, long_context: {above_tokens: 200000, input_per_1m: 1.25, output_per_1m: 7.5, cache_read_per_1m: 0.25}}}, fees_per_reply: {web_search: 0.035, google_maps: 0.025}}
      gemini-2.5-pro-preview-tts: {input_per_1m: 1, output_per_1m: 20, cache_read_per_1m: 0.125, input_audio_per_1m: 0.7, output_audio_per_1m: 20, tier_factors: {batch: 0.5}, fees_per_reply: {web_search: 0.035}}
      gemini-3-flash-preview: {input_per_1m: 0.5, output_per_1m: 3, cache_read_per_1m: 0.05, input_audio_per_1m: 1, cache_read_audio_per_1m: 0.1, tier_factors: {priority: 1.8}, tiers: {batch: {input_per_1m: 0.25, output_per_1m: 1.5, cache_read_per_1m: 0.05, input_audio_per_1m: 0.5, cache_read_audio_per_1m: 0.1}, flex: {input_per_1m: 0.25, output_per_1m: 1.5, cache_read_per_1m: 0.05, input_audio_per_1m: 0.5, cache_read_audio_per_1m: 0.1}}}
      gemini-3-pro-image: {input_per_1m: 2, output_per_1m: 12, output_image_per_1m: 120, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-3.1-flash-image: {input_per_1m: 0.5, output_per_1m: 3, output_image_per_1m: 60, tier_factors: {batch: 0.5}}
      gemini-3.1-flash-lite: {input_per_1m: 0.25, output_per_1m: 1.5, cache_read_per_1m: 0.025, input_audio_per_1m: 0.5, cache_read_audio_per_1m: 0.05, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-3.1-flash-lite-image: {input_per_1m: 0.25, output_per_1m: 1.5, output_image_per_1m: 30, tier_factors: {batch: 0.5}}
      gemini-3.1-pro-preview: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4}, tier_factors: {priority: 1.8}, tiers: {batch: {input_per_1m: 1, output_per_1m: 6, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2, output_per_1m: 9, cache_read_per_1m: 0.4}}, flex: {input_per_1m: 1, output_per_1m: 6, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2, output_per_1m: 9, cache_read_per_1m: 0.4}}}}
      gemini-3.1-pro-preview-customtools: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4}, tier_factors: {priority: 1.8}, tiers: {batch: {input_per_1m: 1, output_per_1m: 6, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2, output_per_1m: 9, cache_read_per_1m: 0.4}}, flex: {input_per_1m: 1, output_per_1m: 6, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2, output_per_1m: 9, cache_read_per_1m: 0.4}}}}
      gemini-3.5-flash: {input_per_1m: 1.5, output_per_1m: 9, cache_read_per_1m: 0.15, input_audio_per_1m: 1.5, tier_factors: {batch: 0.5, priority: 1.8}, tiers: {flex: {input_per_1m: 0.75, output_per_1m: 4.5, cache_read_per_1m: 0.08, input_audio_per_1m: 0.75}}}
      gemini-3.5-flash-lite: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03, tier_factors: {batch: 0.5}, tiers: {flex: {input_per_1m: 0.15, output_per_1m: 1.25, cache_read_per_1m: 0.02}, priority: {input_per_1m: 0.54, output_per_1m: 4.5, cache_read_per_1m: 0.05}}}
      gemini-3.5-transcribe: {input_per_1m: 2, output_per_1m: 12, input_audio_per_1m: 2}
      gemini-3.6-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-3.7-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-3.8-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-3.8-flash-lite-tts: {input_per_1m: 0.5, output_per_1m: 6, output_audio_per_1m: 6, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-3.8-flash-tts: {input_per_1m: 0.5, output_per_1m: 9, output_audio_per_1m: 9, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-4-argon: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-4-carbon: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-4-hydrogen: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-4-neon: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.15, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-embedding-001: {input_per_1m: 0.15, output_per_1m: 0, tier_factors: {batch: 0.5}}
      gemini-embedding-2: {input_per_1m: 0.2, output_per_1m: 0, input_audio_per_1m: 6.5, input_image_per_1m: 0.45, tier_factors: {batch: 0.5}}
      gemini-exp-1206: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03, input_audio_per_1m: 1, fees_per_reply: {web_search: 0.035}}
      gemini-flash-latest: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gemini-flash-lite-latest: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03, tier_factors: {batch: 0.5}, tiers: {flex: {input_per_1m: 0.15, output_per_1m: 1.25, cache_read_per_1m: 0.02}, priority: {input_per_1m: 0.54, output_per_1m: 4.5, cache_read_per_1m: 0.05}}}
      gemini-gemma-2-27b-it: {input_per_1m: 0.35, output_per_1m: 1.05}
      gemini-gemma-2-9b-it: {input_per_1m: 0.35, output_per_1m: 1.05}
      gemini-nano-banana-2.1: {input_per_1m: 1.5, output_per_1m: 7.5, output_image_per_1m: 30, tier_factors: {batch: 0.5}}
      gemini-nano-banana-3: {input_per_1m: 1.5, output_per_1m: 7.5, output_image_per_1m: 30, tier_factors: {batch: 0.5}}
      gemini-omni-1.1-flash: {input_per_1m: 1.5, output_per_1m: 9, input_audio_per_1m: 1.5}
      gemini-omni-1.2-flash: {input_per_1m: 1.5, output_per_1m: 9, input_image_per_1m: 1.5}
      gemini-pro-latest: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4}, tier_factors: {priority: 1.8}, tiers: {batch: {input_per_1m: 1, output_per_1m: 6, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2, output_per_1m: 9, cache_read_per_1m: 0.4}}, flex: {input_per_1m: 1, output_per_1m: 6, cache_read_per_1m: 0.2, long_context: {above_tokens: 200000, input_per_1m: 2, output_per_1m: 9, cache_read_per_1m: 0.4}}}}
      gemini-robotics-er-2-preview: {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.1, input_audio_per_1m: 1, tier_factors: {batch: 0.5}}
      gemini-robotics-er-2-streaming-preview: {input_per_1m: 1, output_per_1m: 5, input_audio_per_1m: 1}
      gemini-transcribe-1: {input_per_1m: 1.25, output_per_1m: 7.5, input_audio_per_1m: 1.25}
      gemma-3-27b-it: {input_per_1m: 0, output_per_1m: 0, long_context: {above_tokens: 128000, input_per_1m: 0, output_per_1m: 0}}
      gemma-4-26b-a4b-it: {input_per_1m: 0, output_per_1m: 0}
      gemma-4-31b-it: {input_per_1m: 0, output_per_1m: 0}
      genie-4: {input_per_1m: 1.5, output_per_1m: 9, input_image_per_1m: 1.5}
      nano-banana-pro-preview: {input_per_1m: 2, output_per_1m: 12, output_image_per_1m: 120, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
  mistral:
    models:
      codestral-2508: {input_per_1m: 0.3, output_per_1m: 0.9, cache_read_per_1m: 0.03}
      codestral-embed: {input_per_1m: 0.15, output_per_1m: 0, cache_read_per_1m: 0.015}
      codestral-embed-2505: {input_per_1m: 0.15, output_per_1m: 0, cache_read_per_1m: 0.015}
      codestral-latest: {input_per_1m: 0.3, output_per_1m: 0.9, cache_read_per_1m: 0.03}
      codestral-mamba-latest: {input_per_1m: 0.25, output_per_1m: 0.25, cache_read_per_1m: 0.025}
      deepseek-v4-1-flash-1017: {input_per_1m: 0.3, output_per_1m: 1.2, cache_read_per_1m: 0.007}
      glm-5-latest: {input_per_1m: 1.4, output_per_1m: 4.4, cache_read_per_1m: 0.14}
      ministral-14b-2512: {input_per_1m: 0.2, output_per_1m: 0.2, cache_read_per_1m: 0.02}
      ministral-14b-latest: {input_per_1m: 0.2, output_per_1m: 0.2, cache_read_per_1m: 0.02}
      ministral-3-14b-2512: {input_per_1m: 0.2, output_per_1m: 0.2, cache_read_per_1m: 0.02}
      ministral-3-3b-2512: {input_per_1m: 0.1, output_per_1m: 0.1, cache_read_per_1m: 0.01}
      ministral-3-8b-2512: {input_per_1m: 0.15, output_per_1m: 0.15, cache_read_per_1m: 0.015}
      ministral-3b-2512: {input_per_1m: 0.1, output_per_1m: 0.1, cache_read_per_1m: 0.01}
      ministral-3b-latest: {input_per_1m: 0.1, output_per_1m: 0.1, cache_read_per_1m: 0.01}
      ministral-8b-2512: {input_per_1m: 0.15, output_per_1m: 0.15, cache_read_per_1m: 0.015}
      ministral-8b-latest: {input_per_1m: 0.15, output_per_1m: 0.15, cache_read_per_1m: 0.015}
      mistral-code-agent-latest: {input_per_1m: 0.4, output_per_1m: 2, cache_read_per_1m: 0.04}
      mistral-code-fim-latest: {input_per_1m: 0.3, output_per_1m: 0.9, cache_read_per_1m: 0.03}
      mistral-code-latest: {input_per_1m: 0.3, output_per_1m: 0.9, cache_read_per_1m: 0.03}
      mistral-embed: {input_per_1m: 0.1, output_per_1m: 0, cache_read_per_1m: 0.01}
      mistral-embed-2312: {input_per_1m: 0.1, output_per_1m: 0, cache_read_per_1m: 0.01}
      mistral-large-2512: {input_per_1m: 0.5, output_per_1m: 1.5, cache_read_per_1m: 0.05}
      mistral-large-3: {input_per_1m: 0.5, output_per_1m: 1.5, cache_read_per_1m: 0.05}
      mistral-large-4: {input_per_1m: 0.7, output_per_1m: 2.1, cache_read_per_1m: 0.07}
      mistral-large-4-0: {input_per_1m: 0.7, output_per_1m: 2.1, cache_read_per_1m: 0.07}
      mistral-large-latest: {input_per_1m: 0.7, output_per_1m: 2.1, cache_read_per_1m: 0.07}
      mistral-medium: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15}
      mistral-medium-2604: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15}
      mistral-medium-3: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15}
      mistral-medium-3-5: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15}
      mistral-medium-3.5: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15}
      mistral-medium-latest: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15}
      mistral-moderation-2603: {input_per_1m: 0, output_per_1m: 0}
      mistral-small: {input_per_1m: 0.1, output_per_1m: 0.3, cache_read_per_1m: 0.01}
      mistral-small-2603: {input_per_1m: 0.15, output_per_1m: 0.6, cache_read_per_1m: 0.015}
      mistral-small-latest: {input_per_1m: 0.15, output_per_1m: 0.6, cache_read_per_1m: 0.015}
      mistral-tiny: {input_per_1m: 0.25, output_per_1m: 0.25, cache_read_per_1m: 0.025}
      mistral-vibe-cli-fast: {input_per_1m: 0.15, output_per_1m: 0.6, cache_read_per_1m: 0.015}
      mistral-vibe-cli-latest: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15}
      mistral-vibe-cli-with-tools: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.15}
      voxtral-mini-2602: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.00005}}
      voxtral-mini-latest: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.00005}}
      voxtral-mini-transcribe-3: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.000058333}}
      voxtral-mini-transcribe-3-0: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.000058333}}
      voxtral-mini-transcribe-latest: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.000058333}}
      voxtral-mini-tts-2603: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {spoken_character: 0.000016}}
      voxtral-mini-tts-3: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {spoken_character: 0.000013}}
      voxtral-mini-tts-3-0: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {spoken_character: 0.000013}}
      voxtral-mini-tts-latest: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {spoken_character: 0.000013}}
      voxtral-small-2507: {input_per_1m: 0.1, output_per_1m: 0.3, cache_read_per_1m: 0.01}
      voxtral-small-latest: {input_per_1m: 0.1, output_per_1m: 0.3, cache_read_per_1m: 0.01}
      voxtral-small-transcribe-3: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.000066667}}
      voxtral-small-transcribe-3-0: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.000066667}}
      voxtral-small-transcribe-latest: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.000066667}}
      zai-glm-5: {input_per_1m: 1.4, output_per_1m: 4.4, cache_read_per_1m: 0.14}
      zai-glm-5-3: {input_per_1m: 1.4, output_per_1m: 4.4, cache_read_per_1m: 0.14}
      zai-glm-5-3-flash: {input_per_1m: 0.15, output_per_1m: 0.5, cache_read_per_1m: 0.03}
      zai-glm-5-4: {input_per_1m: 1.4, output_per_1m: 4.4, cache_read_per_1m: 0.14}
      zai-glm-latest: {input_per_1m: 1.4, output_per_1m: 4.4, cache_read_per_1m: 0.14}
  openai:
    fees_per_use: {web_search: 0.01, file_search: 0.0025, image_generation: 0.25}
    fees_per_reply: {code_execution: 0.03}
    models:
      chat-latest: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5}
      chatgpt-image-latest: {input_per_1m: 5, output_per_1m: 10, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 32, tiers: {batch: {input_per_1m: 2.5, output_per_1m: 5, cache_read_per_1m: 0.63, input_image_per_1m: 4, output_image_per_1m: 16}}}
      daybreak-blue-latest: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, long_context: {above_tokens: 272000, input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1, cache_write_per_1m: 12.5}}
      daybreak-red-latest: {input_per_1m: 12.5, output_per_1m: 75, cache_read_per_1m: 1.25, cache_write_per_1m: 15.625, long_context: {above_tokens: 272000, input_per_1m: 25, output_per_1m: 112.5, cache_read_per_1m: 2.5, cache_write_per_1m: 31.25}}
      "ft:gpt-4.1-2025-04-14": {input_per_1m: 3, output_per_1m: 12, cache_read_per_1m: 0.75, tiers: {batch: {input_per_1m: 1.5, output_per_1m: 6, cache_read_per_1m: 0.5}}}
      "ft:gpt-4.1-mini-2025-04-14": {input_per_1m: 0.8, output_per_1m: 3.2, cache_read_per_1m: 0.2, tier_factors: {batch: 0.5}}
      "ft:gpt-4o-2024-08-06": {input_per_1m: 3.75, output_per_1m: 15, cache_read_per_1m: 1.875, tiers: {batch: {input_per_1m: 2.225, output_per_1m: 12.5, cache_read_per_1m: 0.9}}}
      "ft:gpt-4o-2024-11-20": {input_per_1m: 3.75, output_per_1m: 15, cache_write_per_1m: 1.875}
      "ft:gpt-4o-mini-2024-07-18": {input_per_1m: 0.3, output_per_1m: 1.2, cache_read_per_1m: 0.15, tier_factors: {batch: 0.5}}
      gpt-3.5-turbo-instruct: {input_per_1m: 1.5, output_per_1m: 2}
      gpt-3.5-turbo-instruct-0914: {input_per_1m: 1.5, output_per_1m: 2}
      gpt-4.1: {input_per_1m: 2, output_per_1m: 8, cache_read_per_1m: 0.5, tier_factors: {batch: 0.5, priority: 1.75}, fees_per_use: {web_search: 0.025}}
      gpt-4.1-mini: {input_per_1m: 0.4, output_per_1m: 1.6, cache_read_per_1m: 0.1, tier_factors: {batch: 0.5, priority: 1.75}, fees_per_use: {web_search: 0.025}}
      gpt-4.1-nano: {input_per_1m: 0.1, output_per_1m: 0.4, cache_read_per_1m: 0.025, tier_factors: {batch: 0.5, priority: 2}}
      gpt-4o: {input_per_1m: 2.5, output_per_1m: 10, cache_read_per_1m: 1.25, tier_factors: {batch: 0.5, priority: 1.7}}
      gpt-4o-2024-05-13: {input_per_1m: 5, output_per_1m: 15, tier_factors: {batch: 0.5, priority: 1.75}}
      gpt-4o-audio-preview-2024-12-17: {input_per_1m: 2.5, output_per_1m: 10, input_audio_per_1m: 40, output_audio_per_1m: 80}
      gpt-4o-audio-preview-2025-06-03: {input_per_1m: 2.5, output_per_1m: 10, input_audio_per_1m: 40, output_audio_per_1m: 80}
      gpt-4o-mini: {input_per_1m: 0.15, output_per_1m: 0.6, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5}, tiers: {priority: {input_per_1m: 0.25, output_per_1m: 1, cache_read_per_1m: 0.125}}, fees_per_use: {web_search: 0.025}}
      gpt-4o-mini-audio-preview-2024-12-17: {input_per_1m: 0.15, output_per_1m: 0.6, input_audio_per_1m: 10, output_audio_per_1m: 20}
      gpt-4o-mini-search-preview: {input_per_1m: 0.15, output_per_1m: 0.6, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5}, fees_per_use: {web_search: 0.025}}
      gpt-4o-mini-transcribe: {input_per_1m: 1.25, output_per_1m: 5, input_audio_per_1m: 3, fees_per_use: {audio_second: 0.00005}}
      gpt-4o-mini-tts: {input_per_1m: 0.6, output_per_1m: 10, output_audio_per_1m: 12}
      gpt-4o-search-preview: {input_per_1m: 2.5, output_per_1m: 10, cache_read_per_1m: 1.25, tier_factors: {batch: 0.5}, fees_per_use: {web_search: 0.025}}
      gpt-4o-transcribe: {input_per_1m: 2.5, output_per_1m: 10, input_audio_per_1m: 6, fees_per_use: {audio_second: 0.0001}}
      gpt-4o-transcribe-diarize: {input_per_1m: 2.5, output_per_1m: 10, input_audio_per_1m: 6, fees_per_use: {audio_second: 0.0001}}
      gpt-5: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-5-codex: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125}
      gpt-5-mini: {input_per_1m: 0.25, output_per_1m: 2, cache_read_per_1m: 0.025, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.8}}
      gpt-5-nano: {input_per_1m: 0.05, output_per_1m: 0.4, cache_read_per_1m: 0.005, tier_factors: {batch: 0.5, flex: 0.5}}
      gpt-5-pro: {input_per_1m: 15, output_per_1m: 120, tier_factors: {batch: 0.5}}
      gpt-5-search-api: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125}
      gpt-5.1: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-5.1-codex: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125}
      gpt-5.2: {input_per_1m: 1.75, output_per_1m: 14, cache_read_per_1m: 0.175, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-5.2-codex: {input_per_1m: 1.75, output_per_1m: 14, cache_read_per_1m: 0.175}
      gpt-5.2-pro: {input_per_1m: 21, output_per_1m: 168, tier_factors: {batch: 0.5}}
      gpt-5.3-codex: {input_per_1m: 1.75, output_per_1m: 14, cache_read_per_1m: 0.175, tier_factors: {priority: 2}}
      gpt-5.4: {input_per_1m: 2.5, output_per_1m: 15, cache_read_per_1m: 0.25, long_context: {above_tokens: 272000, input_per_1m: 5, output_per_1m: 22.5, cache_read_per_1m: 0.5}, tier_factors: {priority: 2}, tiers: {batch: {input_per_1m: 1.25, output_per_1m: 7.5, cache_read_per_1m: 0.13, long_context: {above_tokens: 272000, input_per_1m: 2.5, output_per_1m: 11.25, cache_read_per_1m: 0.25}}, flex: {input_per_1m: 1.25, output_per_1m: 7.5, cache_read_per_1m: 0.13, long_context: {above_tokens: 272000, input_per_1m: 2.5, output_per_1m: 11.25, cache_read_per_1m: 0.25}}}}
      gpt-5.4-mini: {input_per_1m: 0.75, output_per_1m: 4.5, cache_read_per_1m: 0.075, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-5.4-nano: {input_per_1m: 0.2, output_per_1m: 1.25, cache_read_per_1m: 0.02, tier_factors: {batch: 0.5, flex: 0.5}}
      gpt-5.4-pro: {input_per_1m: 30, output_per_1m: 180, long_context: {above_tokens: 272000, input_per_1m: 60, output_per_1m: 270}, tier_factors: {batch: 0.5, flex: 0.5}}
      gpt-5.5: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, long_context: {above_tokens: 272000, input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2.5}}
      gpt-5.5-cyber: {input_per_1m: 12.5, output_per_1m: 75, cache_read_per_1m: 1.25}
      gpt-5.5-cyber-preview: {input_per_1m: 12.5, output_per_1m: 75, cache_read_per_1m: 1.25}
      gpt-5.5-pro: {input_per_1m: 30, output_per_1m: 180, long_context: {above_tokens: 272000, input_per_1m: 60, output_per_1m: 270}, tier_factors: {batch: 0.5, flex: 0.5}}
      gpt-5.6: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_12h_per_1m: 12.5, long_context: {above_tokens: 272000, input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_12h_per_1m: 25}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-5.6-cyber: {input_per_1m: 12.5, output_per_1m: 75, cache_read_per_1m: 1.25, cache_write_per_1m: 15.625, cache_write_12h_per_1m: 31.25, long_context: {above_tokens: 272000, input_per_1m: 25, output_per_1m: 112.5, cache_read_per_1m: 2.5, cache_write_per_1m: 31.25, cache_write_12h_per_1m: 62.5}}
      gpt-5.6-luna: {input_per_1m: 0.2, output_per_1m: 1.2, cache_read_per_1m: 0.02, cache_write_per_1m: 0.25, cache_write_12h_per_1m: 0.5, long_context: {above_tokens: 272000, input_per_1m: 0.4, output_per_1m: 1.8, cache_read_per_1m: 0.04, cache_write_per_1m: 0.5, cache_write_12h_per_1m: 1}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-5.6-sol: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, cache_write_12h_per_1m: 12.5, long_context: {above_tokens: 272000, input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_12h_per_1m: 25}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-5.6-terra: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5, cache_write_12h_per_1m: 5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4, cache_write_per_1m: 5, cache_write_12h_per_1m: 10}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-6-astra: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_12h_per_1m: 25, long_context: {above_tokens: 272000, input_per_1m: 20, output_per_1m: 75, cache_read_per_1m: 2, cache_write_per_1m: 25, cache_write_12h_per_1m: 50}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2, ultrafast: 6}}
      gpt-6-astra-healthcare: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, long_context: {above_tokens: 272000, input_per_1m: 20, output_per_1m: 75, cache_read_per_1m: 2}, tier_factors: {priority: 2}}
      gpt-6-astra-law: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, long_context: {above_tokens: 272000, input_per_1m: 20, output_per_1m: 75, cache_read_per_1m: 2}}
      gpt-6-cyber: {input_per_1m: 20, output_per_1m: 100, cache_read_per_1m: 2, cache_write_per_1m: 25, cache_write_12h_per_1m: 50, long_context: {above_tokens: 272000, input_per_1m: 40, output_per_1m: 150, cache_read_per_1m: 4, cache_write_per_1m: 50, cache_write_12h_per_1m: 100}}
      gpt-6-luna: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.01, cache_write_per_1m: 0.125, cache_write_12h_per_1m: 0.25, long_context: {above_tokens: 272000, input_per_1m: 0.2, output_per_1m: 0.75, cache_read_per_1m: 0.02, cache_write_per_1m: 0.25, cache_write_12h_per_1m: 0.5}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-6-rosalind: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5, cache_write_12h_per_1m: 25, long_context: {above_tokens: 272000, input_per_1m: 20, output_per_1m: 75, cache_read_per_1m: 2, cache_write_per_1m: 25, cache_write_12h_per_1m: 50}}
      gpt-6-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5, cache_write_12h_per_1m: 5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.4, cache_write_per_1m: 5, cache_write_12h_per_1m: 10}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-6.1-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, cache_write_12h_per_1m: 5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.2, cache_write_per_1m: 5, cache_write_12h_per_1m: 10}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2, ultrafast: 6}}
      gpt-6.1-sol-healthcare: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.2}, tier_factors: {priority: 2}}
      gpt-6.1-terra: {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.05, cache_write_per_1m: 1.25, cache_write_12h_per_1m: 2.5, long_context: {above_tokens: 272000, input_per_1m: 2, output_per_1m: 7.5, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, cache_write_12h_per_1m: 5}, tier_factors: {batch: 0.5, flex: 0.5, priority: 2}}
      gpt-6.2-astra: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.4, cache_write_per_1m: 10, cache_write_12h_per_1m: 20, long_context: {above_tokens: 272000, input_per_1m: 16, output_per_1m: 60, cache_read_per_1m: 0.8, cache_write_per_1m: 20, cache_write_12h_per_1m: 40}, tier_factors: {batch: 0.5, priority: 2, ultrafast: 3}}
      gpt-6.2-astra-healthcare: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.4, cache_write_per_1m: 10, cache_write_12h_per_1m: 20, long_context: {above_tokens: 272000, input_per_1m: 16, output_per_1m: 60, cache_read_per_1m: 0.8, cache_write_per_1m: 20, cache_write_12h_per_1m: 40}, tier_factors: {priority: 2}}
      gpt-6.2-astra-law: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.4, cache_write_per_1m: 10, cache_write_12h_per_1m: 20, long_context: {above_tokens: 272000, input_per_1m: 16, output_per_1m: 60, cache_read_per_1m: 0.8, cache_write_per_1m: 20, cache_write_12h_per_1m: 40}}
      gpt-6.2-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, cache_write_12h_per_1m: 5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.2, cache_write_per_1m: 5, cache_write_12h_per_1m: 10}, tier_factors: {batch: 0.5, priority: 2, ultrafast: 3}}
      gpt-6.2-sol-healthcare: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5, cache_write_12h_per_1m: 5, long_context: {above_tokens: 272000, input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.2, cache_write_per_1m: 5, cache_write_12h_per_1m: 10}, tier_factors: {priority: 2}}
      gpt-6.3-astra: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.4, cache_write_per_1m: 10, cache_write_12h_per_1m: 20, long_context: {above_tokens: 272000, input_per_1m: 16, output_per_1m: 60, cache_read_per_1m: 0.8, cache_write_per_1m: 20, cache_write_12h_per_1m: 40}, tier_factors: {batch: 0.5, priority: 2}}
      gpt-audio: {input_per_1m: 2.5, output_per_1m: 10, input_audio_per_1m: 32, output_audio_per_1m: 64}
      gpt-audio-1.5: {input_per_1m: 2.5, output_per_1m: 10, input_audio_per_1m: 32, output_audio_per_1m: 64}
      gpt-audio-mini: {input_per_1m: 0.6, output_per_1m: 2.4, input_audio_per_1m: 10, output_audio_per_1m: 20}
      gpt-daybreak-blue-latest: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25, long_context: {above_tokens: 272000, input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1, cache_write_per_1m: 12.5}}
      gpt-daybreak-red-latest: {input_per_1m: 12.5, output_per_1m: 75, cache_read_per_1m: 1.25, cache_write_per_1m: 15.625, long_context: {above_tokens: 272000, input_per_1m: 25, output_per_1m: 112.5, cache_read_per_1m: 2.5, cache_write_per_1m: 31.25}}
      gpt-image-1-mini: {input_per_1m: 2, output_per_1m: 8, cache_read_per_1m: 0.2, input_image_per_1m: 2.5, output_image_per_1m: 8, tier_factors: {batch: 0.5}}
      gpt-image-1.5: {input_per_1m: 5, output_per_1m: 10, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 32, tiers: {batch: {input_per_1m: 2.5, output_per_1m: 5, cache_read_per_1m: 0.63, input_image_per_1m: 4, output_image_per_1m: 16}}}
      gpt-image-2: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 30, tier_factors: {batch: 0.5}}
      gpt-image-2-2026-04-21: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 30}
      gpt-image-2.5-flare: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 30, tier_factors: {batch: 0.5}}
      gpt-image-2.5-flare-2026-09-08: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 30}
      gpt-image-2.5-sunburst: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 30, tier_factors: {batch: 0.5}}
      gpt-image-2.5-sunburst-2026-09-08: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 30}
      gpt-image-2.6-flare: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 30, tier_factors: {batch: 0.5}}
      gpt-image-2.6-sunburst: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 1.25, input_image_per_1m: 8, output_image_per_1m: 30, tier_factors: {batch: 0.5}}
      gpt-rosalind-discovery: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5}
      gpt-rosalind-research: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5}
      gpt-transcribe: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.000075}}
      o3: {input_per_1m: 2, output_per_1m: 8, cache_read_per_1m: 0.5, tier_factors: {batch: 0.5, flex: 0.5, priority: 1.75}}
      o3-pro: {input_per_1m: 20, output_per_1m: 80, tier_factors: {batch: 0.5}}
      o4-mini: {input_per_1m: 1.1, output_per_1m: 4.4, cache_read_per_1m: 0.275, tier_factors: {batch: 0.5}, tiers: {flex: {input_per_1m: 0.55, output_per_1m: 2.2, cache_read_per_1m: 0.138}, priority: {input_per_1m: 2, output_per_1m: 8, cache_read_per_1m: 0.5}}}
      omni-moderation-2024-09-26: {input_per_1m: 0, output_per_1m: 0}
      omni-moderation-csam-latest: {input_per_1m: 0, output_per_1m: 0}
      omni-moderation-latest: {input_per_1m: 0, output_per_1m: 0}
      text-embedding-3-large: {input_per_1m: 0.13, output_per_1m: 0, tier_factors: {batch: 0.5}}
      text-embedding-3-small: {input_per_1m: 0.02, output_per_1m: 0, tier_factors: {batch: 0.5}}
      text-embedding-ada-002: {input_per_1m: 0.1, output_per_1m: 0}
      text-embedding-ada-002-v2: {input_per_1m: 0.1, output_per_1m: 0, tier_factors: {batch: 0.5}}
      tts-1: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {spoken_character: 0.000015}}
      tts-1-1106: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {spoken_character: 0.000015}}
      tts-1-hd: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {spoken_character: 0.00003}}
      tts-1-hd-1106: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {spoken_character: 0.00003}}
      whisper-1: {input_per_1m: 0, output_per_1m: 0, fees_per_use: {audio_second: 0.0001}}
