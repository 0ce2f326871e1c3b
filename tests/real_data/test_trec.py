"""NIST's test run for trec_eval, against the figures that trec_eval prints for it."""

import json
from collections import defaultdict

MEASURES = {
    "mrr": "recip_rank",
    "ndcg@10": "ndcg_cut_10",
    "ndcg": "ndcg",
    "precision@10": "P_10",
    "precision@1000": "P_1000",
    "recall@10": "recall_10",
    "hit@5": "success_5",
    "hit@10": "success_10",
}


def test_every_measure_equals_trec_evals_by_topic_and_over_all(project, shared):
    def rows(name):
        return [line.split() for line in (shared / "data/trec_eval" / name).read_text().splitlines()]

    gains, found = defaultdict(dict), defaultdict(list)
    for topic, _, document, relevance in rows("qrels.test"):
        gains[topic][document] = int(relevance)
    for topic, _, document, _, score, _ in rows("results.test"):
        found[topic].append((float(score), document))
    answers = [{"id": topic, "output": [name for _, name in sorted(found[topic], reverse=True)]} for topic in found]
    project.write("answers.jsonl", "\n".join(map(json.dumps, answers)))
    project.write("evals/s/q.jsonl", "\n".join(json.dumps({"id": t, "input": t, "expected": gains[t]}) for t in found))
    project.suite(system={"replay": "answers.jsonl"}, assert_=list(MEASURES))

    done = project.run()

    ours = {topic: {check["name"]: check["score"] for check in case["checks"]} for topic, case in done.cases.items()}
    ours["all"] = done.suite["metrics"]
    theirs = {(measure, topic): value for measure, topic, value in rows("out.test.aq")}
    assert ours.keys() == {"301", "302", "303", "all"}
    for topic, scores in ours.items():
        assert {name: f"{scores[name]:.4f}" for name in MEASURES} == {n: theirs[m, topic] for n, m in MEASURES.items()}
    assert [round(ours["all"][name], 4) for name in ("mrr", "ndcg@10", "precision@10")] == [0.4064, 0.3016, 0.3]
