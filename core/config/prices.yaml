# List prices in US dollars for a million tokens, at the standard service tier. The figures are
# those of the price map in LiteLLM 1.114.2. A dated snapshot takes its model's price.
version: "2026-12-25"
providers:
  anthropic:
    models:
      claude-haiku-4-5: {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.1, cache_write_per_1m: 1.25}
      claude-haiku-5-5: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.01, cache_write_per_1m: 0.125,
        long_context: {above_tokens: 100000,
          input_per_1m: 0.5, output_per_1m: 2.5, cache_read_per_1m: 0.05, cache_write_per_1m: 0.625}}
      claude-sonnet-4-5: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75}
      claude-sonnet-4-6: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.3, cache_write_per_1m: 3.75}
      claude-sonnet-5: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5}
      claude-sonnet-5-5: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5}
      claude-opus-4-5: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25}
      claude-opus-4-6: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25}
      claude-opus-4-7: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25}
      claude-opus-4-8: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25}
      claude-opus-5: {input_per_1m: 5, output_per_1m: 25, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25}
      claude-opus-5-5: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2, cache_write_per_1m: 5}
      claude-fable-5: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5}
      claude-fable-5-1: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 0.25, cache_write_per_1m: 12.5}
      claude-fable-5-2: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.2, cache_write_per_1m: 10}
  gemini:
    models:
      gemini-2.5-flash: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03}
      gemini-2.5-flash-lite: {input_per_1m: 0.1, output_per_1m: 0.4, cache_read_per_1m: 0.01}
      gemini-2.5-pro: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125,
        long_context: {above_tokens: 200000,
          input_per_1m: 2.5, output_per_1m: 15, cache_read_per_1m: 0.25}}
      gemini-3-flash-preview: {input_per_1m: 0.5, output_per_1m: 3, cache_read_per_1m: 0.05}
      gemini-3.1-flash-lite: {input_per_1m: 0.25, output_per_1m: 1.5, cache_read_per_1m: 0.025}
      gemini-3.1-pro-preview: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2,
        long_context: {above_tokens: 200000,
          input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4}}
      gemini-3.5-flash: {input_per_1m: 1.5, output_per_1m: 9, cache_read_per_1m: 0.15}
      gemini-3.5-flash-lite: {input_per_1m: 0.3, output_per_1m: 2.5, cache_read_per_1m: 0.03}
      gemini-3.6-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075}
      gemini-3.7-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075}
      gemini-3.8-flash: {input_per_1m: 0.75, output_per_1m: 3.75, cache_read_per_1m: 0.075}
      gemini-4-carbon: {input_per_1m: 4, output_per_1m: 20, cache_read_per_1m: 0.2}
      gemini-4-hydrogen: {input_per_1m: 1.5, output_per_1m: 7.5, cache_read_per_1m: 0.075}
      gemini-4-neon: {input_per_1m: 3, output_per_1m: 15, cache_read_per_1m: 0.15}
  openai:
    models:
      gpt-4o: {input_per_1m: 2.5, output_per_1m: 10, cache_read_per_1m: 1.25}
      gpt-4o-2024-05-13: {input_per_1m: 5, output_per_1m: 15}
      gpt-4o-mini: {input_per_1m: 0.15, output_per_1m: 0.6, cache_read_per_1m: 0.075}
      gpt-4.1: {input_per_1m: 2, output_per_1m: 8, cache_read_per_1m: 0.5}
      gpt-4.1-mini: {input_per_1m: 0.4, output_per_1m: 1.6, cache_read_per_1m: 0.1}
      gpt-4.1-nano: {input_per_1m: 0.1, output_per_1m: 0.4, cache_read_per_1m: 0.025}
      gpt-5: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125}
      gpt-5-mini: {input_per_1m: 0.25, output_per_1m: 2, cache_read_per_1m: 0.025}
      gpt-5-nano: {input_per_1m: 0.05, output_per_1m: 0.4, cache_read_per_1m: 0.005}
      gpt-5-codex: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125}
      gpt-5.1: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125}
      gpt-5.1-codex: {input_per_1m: 1.25, output_per_1m: 10, cache_read_per_1m: 0.125}
      gpt-5.2: {input_per_1m: 1.75, output_per_1m: 14, cache_read_per_1m: 0.175}
      gpt-5.2-codex: {input_per_1m: 1.75, output_per_1m: 14, cache_read_per_1m: 0.175}
      gpt-5.2-pro: {input_per_1m: 21, output_per_1m: 168}
      gpt-5.3-codex: {input_per_1m: 1.75, output_per_1m: 14, cache_read_per_1m: 0.175}
      gpt-5.4: {input_per_1m: 2.5, output_per_1m: 15, cache_read_per_1m: 0.25,
        long_context: {above_tokens: 272000,
          input_per_1m: 5, output_per_1m: 22.5, cache_read_per_1m: 0.5}}
      gpt-5.4-mini: {input_per_1m: 0.75, output_per_1m: 4.5, cache_read_per_1m: 0.075}
      gpt-5.4-nano: {input_per_1m: 0.2, output_per_1m: 1.25, cache_read_per_1m: 0.02}
      gpt-5.4-pro: {input_per_1m: 30, output_per_1m: 180,
        long_context: {above_tokens: 272000,
          input_per_1m: 60, output_per_1m: 270}}
      gpt-5.5: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5,
        long_context: {above_tokens: 272000,
          input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1}}
      gpt-5.5-pro: {input_per_1m: 30, output_per_1m: 180,
        long_context: {above_tokens: 272000,
          input_per_1m: 60, output_per_1m: 270}}
      gpt-5.6: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25,
        long_context: {above_tokens: 272000,
          input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1, cache_write_per_1m: 12.5}}
      gpt-5.6-sol: {input_per_1m: 5, output_per_1m: 30, cache_read_per_1m: 0.5, cache_write_per_1m: 6.25,
        long_context: {above_tokens: 272000,
          input_per_1m: 10, output_per_1m: 45, cache_read_per_1m: 1, cache_write_per_1m: 12.5}}
      gpt-5.6-terra: {input_per_1m: 2, output_per_1m: 12, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5,
        long_context: {above_tokens: 272000,
          input_per_1m: 4, output_per_1m: 18, cache_read_per_1m: 0.4, cache_write_per_1m: 5}}
      gpt-5.6-luna: {input_per_1m: 0.2, output_per_1m: 1.2, cache_read_per_1m: 0.02, cache_write_per_1m: 0.25,
        long_context: {above_tokens: 272000,
          input_per_1m: 0.4, output_per_1m: 1.8, cache_read_per_1m: 0.04, cache_write_per_1m: 0.5}}
      gpt-6-astra: {input_per_1m: 10, output_per_1m: 50, cache_read_per_1m: 1, cache_write_per_1m: 12.5,
        long_context: {above_tokens: 272000,
          input_per_1m: 20, output_per_1m: 75, cache_read_per_1m: 2, cache_write_per_1m: 25}}
      gpt-6-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.2, cache_write_per_1m: 2.5,
        long_context: {above_tokens: 272000,
          input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.4, cache_write_per_1m: 5}}
      gpt-6-luna: {input_per_1m: 0.1, output_per_1m: 0.5, cache_read_per_1m: 0.01, cache_write_per_1m: 0.125,
        long_context: {above_tokens: 272000,
          input_per_1m: 0.2, output_per_1m: 0.75, cache_read_per_1m: 0.02, cache_write_per_1m: 0.25}}
      gpt-6.1-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5,
        long_context: {above_tokens: 272000,
          input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.2, cache_write_per_1m: 5}}
      gpt-6.1-terra: {input_per_1m: 1, output_per_1m: 5, cache_read_per_1m: 0.05, cache_write_per_1m: 1.25,
        long_context: {above_tokens: 272000,
          input_per_1m: 2, output_per_1m: 7.5, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5}}
      gpt-6.2-astra: {input_per_1m: 8, output_per_1m: 40, cache_read_per_1m: 0.4, cache_write_per_1m: 10,
        long_context: {above_tokens: 272000,
          input_per_1m: 16, output_per_1m: 60, cache_read_per_1m: 0.8, cache_write_per_1m: 20}}
      gpt-6.2-sol: {input_per_1m: 2, output_per_1m: 10, cache_read_per_1m: 0.1, cache_write_per_1m: 2.5,
        long_context: {above_tokens: 272000,
          input_per_1m: 4, output_per_1m: 15, cache_read_per_1m: 0.2, cache_write_per_1m: 5}}
      o3: {input_per_1m: 2, output_per_1m: 8, cache_read_per_1m: 0.5}
      o4-mini: {input_per_1m: 1.1, output_per_1m: 4.4, cache_read_per_1m: 0.275}
      gpt-3.5-turbo-instruct: {input_per_1m: 1.5, output_per_1m: 2}
      text-embedding-3-small: {input_per_1m: 0.02, output_per_1m: 0}
      text-embedding-3-large: {input_per_1m: 0.13, output_per_1m: 0}
      text-embedding-ada-002: {input_per_1m: 0.1, output_per_1m: 0}
