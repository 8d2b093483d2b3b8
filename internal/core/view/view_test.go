package view

import (
	"reflect"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
)

func ad(node model.NodeID, power float64) model.Ad {
	return model.Ad{Offer: model.Offer{Node: node, Power: power}, Load: model.Load{Owner: 1}}
}

func TestViewKeepsTheLatestAdsInOrder(t *testing.T) {
	var v View
	for _, a := range []model.Ad{ad("c", 1), ad("a", 1), ad("b", 1), ad("a", 2)} {
		v.Put(a)
	}
	v.Forget("b")
	v.Forget("unknown")
	if want := []model.Ad{ad("a", 2), ad("c", 1)}; !reflect.DeepEqual(v.Ads(), want) || v.Get("b") != nil {
		t.Errorf("got %+v", v.Ads())
	}
}

func TestDeadHostKeepsItsOfferOnly(t *testing.T) {
	var v View
	v.Put(ad("a", 2))
	v.MarkDown("a", "ada")
	v.MarkDown("b", "bob")
	want := []model.Ad{{Offer: ad("a", 2).Offer, Down: true}, {Offer: model.Offer{Node: "b", Name: "bob"}, Down: true}}
	if !reflect.DeepEqual(v.Ads(), want) {
		t.Errorf("got %+v", v.Ads())
	}
}

func TestNodesThatBeginAlikeAreToldApart(t *testing.T) {
	var v View
	for _, node := range []model.NodeID{"workstation2", "workstat", "workstation10", "x", "workstation1", "work"} {
		v.Put(ad(node, 1))
	}
	v.Forget("workstation10")
	v.Put(ad("workstation2", 2))
	want := []model.Ad{ad("work", 1), ad("workstat", 1), ad("workstation1", 1), ad("workstation2", 2), ad("x", 1)}
	if !reflect.DeepEqual(v.Ads(), want) || v.Get("workstation10") != nil || v.Get("workstation3") != nil {
		t.Errorf("got %+v", v.Ads())
	}
}
