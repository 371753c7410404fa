"""A few real GRPO steps on a CPU. This proves the plumbing, not that training helps."""

import pytest
from live_servers import CHAT_MODEL

import curling

# A model this small never gives a legal throw for the full prompt, and GRPO learns nothing from equal
# rewards. Shown a throw, it sometimes copies it, so we train on the layouts where that throw wins.
TEMPLATE = 'Repeat this JSON exactly: {"x": 0, "vx": 0, "vz": 2.1}'
PROMPT = curling.Prompt(TEMPLATE, inputs="text", system="You reply only with JSON.")
TOKENS = 30


@pytest.mark.live
def test_grpo_trains_on_the_table_with_the_reward_and_the_runs_compare(tmp_path):
    from datasets import Dataset
    from transformers import pipeline
    from trl import GRPOConfig, GRPOTrainer

    table = curling.case_table(curling.generate_layouts(12, seed=1), groups="G1", prompt=PROMPT)
    table = table[[value == 1 for value in curling.reward([TEMPLATE] * len(table), case=table["case"])]]
    settings = GRPOConfig(
        output_dir=str(tmp_path / "trainer"),
        max_steps=3,
        per_device_train_batch_size=8,
        num_generations=8,
        max_completion_length=TOKENS,
        temperature=1.0,
        learning_rate=2e-5,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        report_to="none",
    )
    data = Dataset.from_pandas(table, preserve_index=False)
    trainer = GRPOTrainer(CHAT_MODEL, reward_funcs=curling.reward, args=settings, train_dataset=data)
    write = pipeline("text-generation", model=trainer.model, tokenizer=trainer.processing_class)

    def throw(turn):
        [written] = write(turn.messages, max_new_tokens=TOKENS, do_sample=False)
        return written["generated_text"][-1]["content"]

    def evaluate(version):
        trainer.model.eval()
        model = curling.Model(CHAT_MODEL, function=throw, version=version)
        return curling.run(model, tmp_path / version, groups="G1", prompt=PROMPT, concurrency=1)

    before, weights = evaluate("before"), next(trainer.model.parameters()).detach().clone()
    trainer.train()
    after = evaluate("after")

    rewards = [step["reward"] for step in trainer.state.log_history if "reward" in step]
    change = curling.compare_runs(before, after)
    print(rewards, before.status.value_counts(), after.status.value_counts(), change.T, sep="\n")
    assert len(rewards) == 3 and any(0 < mean < 1 for mean in rewards)
    assert not weights.equal(next(trainer.model.parameters()))
    assert before.win.notna().all() and after.win.notna().all()
    gain = 100 * (after.win_chance.mean() - before.win_chance.mean())
    assert change.difference.dropna().iloc[0] == pytest.approx(gain)
