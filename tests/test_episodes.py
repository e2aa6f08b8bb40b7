import numpy as np
import pytest
import torch
from easyfsl.methods import PrototypicalNetworks
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import Ridge

from glff_timm import GlffError, evaluate_features
from glff_timm.evaluation.episodes import sample_episodes
from glff_timm.heads.ridge import ridge_logits
from glff_timm.heads.soft_kmeans import soft_kmeans_logits


@pytest.fixture
def clusters():
    labels = torch.arange(8).repeat_interleave(25)
    return torch.randn(8, 12)[labels] + 1.5 * torch.randn(200, 12), labels


@given(st.lists(st.integers(6, 15), min_size=4, max_size=9), st.integers(1, 3), st.integers(0, 99))
def test_an_episode_has_distinct_classes_and_no_image_twice(counts, shots, seed):
    labels = np.random.default_rng(seed).permutation(np.repeat(range(len(counts)), counts))
    episodes = sample_episodes(labels, 4, shots, 3, 20, seed)
    for images in torch.cat([episodes.support, episodes.query], dim=2).numpy():
        assert len(set(images.flat)) == images.size
        assert (labels[images] == labels[images[:, :1]]).all()
        assert len(set(labels[images[:, 0]])) == 4


def test_classes_and_images_are_drawn_uniformly():
    labels = [0] * 4 + [1] * 8 + [2] * 16
    drawn = sample_episodes(labels, 2, 1, 2, 30_000, 0).support.flatten().bincount()
    expected = torch.tensor([20_000 / labels.count(label) for label in labels])
    torch.testing.assert_close(drawn.float(), expected, rtol=0.1, atol=0)


def test_the_seed_decides_and_more_episodes_extend_the_series(clusters):
    few, many, other = (
        sample_episodes(clusters[1], 5, 1, 15, count, seed).query
        for count, seed in ((10, 0), (1500, 0), (10, 1))
    )
    assert torch.equal(few, many[:10]) and not torch.equal(few, other)


@pytest.mark.parametrize("shots", [1, 5])
def test_accuracy_and_interval_equal_easyfsls_on_the_same_episodes(clusters, shots):
    features, labels = clusters
    result = evaluate_features(features, labels, shots=shots, episodes=100)
    peer, scores = PrototypicalNetworks(), []
    for support, query in zip(result.episodes.support, result.episodes.query, strict=True):
        peer.process_support_set(
            features[support.flatten()], torch.arange(5).repeat_interleave(shots)
        )
        right = peer(features[query.flatten()]).argmax(1) == torch.arange(5).repeat_interleave(15)
        scores.append(100 * right.double().mean().item())
    assert result.accuracy == pytest.approx(np.mean(scores))
    assert result.ci95 == pytest.approx(1.96 * np.std(scores, ddof=1) / 10)


def test_a_paired_difference_needs_the_same_episodes(clusters):
    features, labels = clusters
    full, half = (evaluate_features(f, labels, episodes=300) for f in (features, features[:, :9]))
    gain = full.minus(half)
    assert gain.accuracy == pytest.approx(full.accuracy - half.accuracy)
    assert gain.ci95 < np.hypot(full.ci95, half.ci95)
    with pytest.raises(GlffError, match="different episodes"):
        full.minus(evaluate_features(features, labels, episodes=300, seed=1))


def test_ridge_equals_scikit_learns():
    support, query = torch.randn(2, 3, 4, 20), torch.randn(2, 7, 20)
    peer = Ridge(alpha=0.5).fit(support[1].flatten(0, 1), np.eye(3).repeat(4, axis=0))
    np.testing.assert_allclose(
        ridge_logits(support, query, 0.5)[1], peer.predict(query[1]), atol=1e-4
    )


def test_soft_kmeans_equals_a_naive_loop():
    support, query = torch.randn(2, 3, 2, 5), torch.randn(2, 12, 5)
    known, asked = support[1].numpy(), query[1].numpy()
    means = known.mean(axis=1)
    for _ in range(4):
        distances = ((asked[:, None] - means) ** 2).sum(axis=2)
        shares = softmax(-3 * distances / asked.var(axis=0).sum(), axis=1)
        for way in range(3):
            weights = np.concatenate([[1, 1], shares[:, way]])
            means[way] = np.average(np.concatenate([known[way], asked]), axis=0, weights=weights)
    found = soft_kmeans_logits(support, query, steps=3, sharpness=3)[1].softmax(dim=1)
    np.testing.assert_allclose(found, softmax(-distances, axis=1), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ways": 9}, "9 ways need 9 classes"),
        ({"shots": 11}, "has 25 images, but 11 shots"),
        ({"queries": 0}, "queries must be at least 1"),
        ({"episodes": 10**9}, "at most"),
        ({"head": lambda support, query: query}, "the head returned"),
    ],
)
def test_an_impossible_protocol_is_explained(clusters, arguments, message):
    with pytest.raises(GlffError, match=message):
        evaluate_features(*clusters, **arguments)


def test_a_feature_that_is_not_finite_is_named(clusters):
    clusters[0][17, 3] = float("inf")
    with pytest.raises(GlffError, match="row 17"):
        evaluate_features(*clusters)


def test_any_array_of_features_is_taken_and_labels_must_be_flat():
    labels = np.arange(100) // 20
    features = np.eye(5)[labels]
    assert evaluate_features(features[::-1], labels, episodes=10).accuracy == 100
    for wrong in (labels[:, None], features):
        with pytest.raises(GlffError, match="must be flat"):
            evaluate_features(features, wrong)
