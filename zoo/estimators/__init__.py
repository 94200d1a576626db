"""scikit-learn estimators for tables of features or embeddings."""

from zoo.estimators.classifier import DomainAdaptationClassifier

__all__ = ["DomainAdaptationClassifier"]
