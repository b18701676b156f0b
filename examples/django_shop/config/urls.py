from django.contrib import admin
from django.urls import include, path
from orders import views

urlpatterns = [
    path("orders/", views.place),
    path("orders/<int:id>/", views.show),
    path("orders/<int:id>/paid/", views.paid),
    path("admin/", admin.site.urls),
    path("perdure/", include("perdure.contrib.django.urls")),
]
